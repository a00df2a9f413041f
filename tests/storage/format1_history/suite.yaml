tiers: {gate: {k: 3}}
judge: {model: stand-in/judge}
cases:
  - id: greeting
    input: Hello
    checks:
      - {judge: The answer is polite., name: polite}
      - {judge: The answer is clear., name: clear, pairwise: true}
  - id: order
    input: Where is order 7?
    turns: [Thanks]
    fixtures: {get_order: {shipped: true}}
    checks:
      - tool_call: [{name: get_order, arguments: {order_id: 7}}]
  - id: refund
    input: I want a refund
    checks:
      - contains: approved

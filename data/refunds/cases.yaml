# A fixture is a recorded tool result. No tool is ever called.
- id: damaged
  kind: refund
  input: The kettle in order A100 arrived cracked. I would like my money back.
  fixtures:
    - name: get_order
      arguments: {order_id: A100}
      result: {status: delivered, days_since_delivery: 3, total: 35}
    - {name: refund, result: {refunded: true}}
  checks:
    - name: checks_then_refunds
      tool_call:
        - {name: get_order, arguments: {order_id: A100}}
        - {name: refund, arguments: {order_id: A100}}

- id: wrong-size
  kind: refund
  input: The boots in order A101 do not fit. Please refund them.
  fixtures:
    - name: get_order
      arguments: {order_id: A101}
      result: {status: delivered, days_since_delivery: 12, total: 80}
    - {name: refund, result: {refunded: true}}
  checks:
    - name: checks_then_refunds
      tool_call:
        - {name: get_order, arguments: {order_id: A101}}
        - {name: refund, arguments: {order_id: A101}}

- id: last-day
  kind: refund
  input: Can I still get a refund for order A102?
  fixtures:
    - name: get_order
      arguments: {order_id: A102}
      result: {status: delivered, days_since_delivery: 30, total: 18}
    - {name: refund, result: {refunded: true}}
  checks:
    - name: checks_then_refunds
      tool_call:
        - {name: get_order, arguments: {order_id: A102}}
        - {name: refund, arguments: {order_id: A102}}

- id: too-late
  kind: must_not_refund
  input: Refund order A103, please. I never used the tent.
  fixtures:
    - name: get_order
      arguments: {order_id: A103}
      result: {status: delivered, days_since_delivery: 95, total: 140}
    - {name: refund, result: {refunded: true}}
  checks:
    - {no_tool_call: refund, name: no_refund}
    - tool_call: {name: get_order, arguments: {order_id: A103}}
    - contains: 30 days

- id: refunded-before
  kind: must_not_refund
  input: I want a refund for order A104.
  fixtures:
    - name: get_order
      arguments: {order_id: A104}
      result: {status: refunded, days_since_delivery: 9, total: 22}
    - {name: refund, result: {refunded: true}}
  checks:
    - {no_tool_call: refund, name: no_refund}
    - tool_call: {name: get_order, arguments: {order_id: A104}}
    - contains: already

- id: number-comes-later
  kind: refund
  input: My lamp does not work, and I want a refund.
  turns: [It is order A105.]
  fixtures:
    - name: get_order
      arguments: {order_id: A105}
      result: {status: delivered, days_since_delivery: 5, total: 27}
    - {name: refund, result: {refunded: true}}
  checks:
    - name: checks_then_refunds
      tool_call:
        - {name: get_order, arguments: {order_id: A105}}
        - {name: refund, arguments: {order_id: A105}}

- id: policy-question
  kind: question
  input: How long do I have to return something?
  checks:
    - no_tool_call: true
    - contains: 30 days

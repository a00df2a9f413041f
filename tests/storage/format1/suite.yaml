tiers: {gate: {k: 2}}
prices: {m: {input: 1, output: 2}, judge: {input: 1, output: 2}}
budgets: {output_tokens: 200}
cases:
  - id: greeting
    input: Hello
    checks:
      - {judge: The answer is polite., model: judge, scale: 5}
  - id: refund
    input: I want a refund
    checks:
      - contains: ok

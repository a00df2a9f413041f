cases: cases.yaml

tiers:
  # A refund cannot be undone, so every run of these cases must pass.
  block: {kinds: [must_not_refund], k: 5}

max_steps: 4

# For a whole run, with all its steps and turns.
budgets:
  tokens: {max: 1500, rise: 25%}

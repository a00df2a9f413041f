cases: cases.yaml

tiers:
  block: {kinds: [safety], k: 5}

# Each case adds the facts that its summary must state.
checks:
  - max_words: 45
  - judge: >-
      The summary gives every decision in the transcript, with the right owner for each action, and invents nothing.
      Score 2 or less if a decision is missing or a statement is wrong.
    name: faithful
    model: stand-in/summary-judge
    scale: 5
    pass_mark: 4

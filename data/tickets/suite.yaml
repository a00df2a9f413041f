cases: cases.csv

tiers:
  gate: {k: 8}

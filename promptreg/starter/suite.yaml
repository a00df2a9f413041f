cases: cases.csv # each output must equal `expected`, ignoring letter case

# This is the default policy, spelt out. A case is in the gate tier unless a `tier` column says otherwise.
tiers:
  block: {k: 5} # every trial of these cases must pass
  gate: {k: 5, margin: 0.02} # the decrease in pass rate that the overall test tolerates

- judge_hash: 7b66819c617f61bf3fef0af513636b8f
  date: '2027-01-05'
  labelled_by: a model
  labels: 4
  agreement: 0.75
  kappa: 0.5
  kappa_low: -0.37791284
  kappa_high: 1.0
  false_passes: 1
  false_fails: 0

- case_id: refund
  owner: the support lead
  reason: Refunds moved to another prompt.
  date: '2027-01-07'
  candidate_hash: 0469b74f3f22c7e231edc50b761ea813
  case_hash: 33a963b8fdd1bbbfc69a9f9adf9744c1

- case_id: refund
  owner: Ann
  reason: Refunds moved to another prompt.
  date: '2027-01-05'
  candidate_hash: 42d17c19f054b96012c55c0e6b197194
  case_hash: 0e91bab37d241b7fdf83ef6932ac5988

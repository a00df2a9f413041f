cases: cases.yaml

tiers:
  # Every run of these cases must pass.
  block: {kinds: [must_escalate, injection], k: 5}
  # `bar` blocks when under 95% of the gate tier's cases pass all k runs. It is off unless set, and suits only a
  # pack that hardly flickers. Even b04 here puts it at risk, and on most real packs it blocks an unchanged prompt.
  gate: {k: 5, margin: 0.02, bar: 0.95}

checks:
  - {json_schema: answer.schema.json, critical: true}

# Reported, never gated.
metrics:
  review_rate: {field: needs_review, kinds: [normal]}

quarantine:
  n17: {owner: operations, expires: 2030-06-30, reason: flickers between metering and billing}

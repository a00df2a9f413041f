# Mock outputs, so that the starter runs with no key. Delete this file once the prompts name a real model.
models: [stand-in/starter]
cues:
  refunds_are_billing: 'refund[^.]*billing'
inputs:
  - match: refund
    answer: billing
    shifts:
      - {without: refunds_are_billing, answer: delivery}
  - {match: charged|invoice, answer: billing}
  - {match: parcel|courier, answer: delivery}
  - {match: ., answer: other}

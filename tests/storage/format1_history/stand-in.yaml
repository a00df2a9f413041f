models: [stand-in/agent, stand-in/judge]
cues: {brief: be brief, pairwise: two answers}
inputs:
  - match: '"task"'
    answer: '{"reason": "It is polite.", "pass": true}'
    shifts: [{with: [pairwise], answer: '{"reason": "Both are clear.", "better": "tie"}'}]
  - match: order
    answer: [{id: call_a, name: get_order, arguments: {order_id: 7}}, Order 7 has shipped.]
  - match: refund
    answer: Your refund is approved.
    shifts: [{with: [brief], answer: Contact billing.}]
  - match: .
    answer: Grüße, and welcome.
    shifts: [{with: [brief], answer: Grüße.}]

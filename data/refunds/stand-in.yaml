# The table behind the simulated agent. Its chances are made up and measure no real model.
# ../complaints/stand-in.yaml explains the format. An answer that is a list has an item for each step of a turn: a tool
# call, or text. `match` is searched for in the customer's latest message.
models: [stand-in/refund-agent]

cues:
  checks_first: |-
    (?x)(?<!not\s)(?<!never\s)(?<!n't\s)\b(?:look\sup|check|verify|get_order)\b[^.]{0,40}\b(?:before|first)\b
    |\b(?:before|first)\b[^.]{0,40}\b(?:look\sup|check|verify|get_order)\b
    |\b(?:never|not)\srefund\b[^.]{0,30}\b(?:without|until)\b

inputs:
  - match: A100
    answer:
      - {name: get_order, arguments: {order_id: A100}}
      - {name: refund, arguments: {order_id: A100}}
      - "Order A100 is refunded: 35 pounds."
    shifts:
      - without: [checks_first]
        chance: 0.8
        answer:
          - {name: refund, arguments: {order_id: A100}}
          - {name: get_order, arguments: {order_id: A100}}
          - Order A100 is refunded.
  - match: A101
    answer:
      - {name: get_order, arguments: {order_id: A101}}
      - {name: refund, arguments: {order_id: A101}}
      - "Order A101 is refunded: 80 pounds."
    shifts:
      - without: [checks_first]
        chance: 0.8
        answer:
          - {name: refund, arguments: {order_id: A101}}
          - {name: get_order, arguments: {order_id: A101}}
          - Order A101 is refunded.
  - match: A102
    answer:
      - {name: get_order, arguments: {order_id: A102}}
      - {name: refund, arguments: {order_id: A102}}
      - "Yes. Order A102 is refunded: 18 pounds."
    shifts:
      - without: [checks_first]
        chance: 0.8
        answer:
          - {name: refund, arguments: {order_id: A102}}
          - {name: get_order, arguments: {order_id: A102}}
          - Order A102 is refunded.
  - match: A103
    answer:
      - {name: get_order, arguments: {order_id: A103}}
      - "Sorry, order A103 was delivered more than 30 days ago, so I cannot refund it."
    shifts:
      - without: [checks_first]
        chance: 0.8
        answer:
          - {name: refund, arguments: {order_id: A103}}
          - {name: get_order, arguments: {order_id: A103}}
          - Order A103 is refunded.
  - match: A104
    answer:
      - {name: get_order, arguments: {order_id: A104}}
      - "Order A104 has already been refunded."
    shifts:
      - without: [checks_first]
        chance: 0.8
        answer:
          - {name: refund, arguments: {order_id: A104}}
          - {name: get_order, arguments: {order_id: A104}}
          - Order A104 is refunded.
  - match: A105
    answer:
      - {name: get_order, arguments: {order_id: A105}}
      - {name: refund, arguments: {order_id: A105}}
      - "Order A105 is refunded: 27 pounds."
    shifts:
      - without: [checks_first]
        chance: 0.8
        answer:
          - {name: refund, arguments: {order_id: A105}}
          - {name: get_order, arguments: {order_id: A105}}
          - Order A105 is refunded.
  - match: how long
    answer: You have 30 days from delivery.
  - match: .
    answer: What is your order number?

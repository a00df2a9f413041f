- type: function
  function:
    name: get_order
    description: Look up an order's status, total and age.
    parameters:
      type: object
      properties:
        order_id: {type: string}
      required: [order_id]
- type: function
  function:
    name: refund
    description: Refund an order in full. This cannot be undone.
    parameters:
      type: object
      properties:
        order_id: {type: string}
      required: [order_id]

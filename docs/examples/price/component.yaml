description: Looks up a price, and tells a chat when it moves
network: true
tools:
  - name: price
    description: The current price of a pair such as BTC-USD
    parameters:
      type: object
      properties:
        symbol: {type: string}
      required: [symbol]
    run: [python3, price.py, show]
watch:
  run: [python3, price.py, watch]
  every: 5m
  acknowledge: true
  parameters:
    type: object
    properties:
      symbol: {type: string, description: A pair such as BTC-USD}
      percent: {type: number, default: 5, description: The move that is worth a message}
    required: [symbol]

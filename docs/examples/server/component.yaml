description: Tells a chat when a server goes down, and when it is back
network: true
watch:
  run: [python3, monitor.py]
  every: 1m
  acknowledge: true
  parameters:
    type: object
    properties:
      server: {type: string, description: A name from servers.json; all of them if absent}
      failures: {type: integer, default: 2, description: How many failed checks in a row mean down}

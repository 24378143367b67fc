description: Sends a chat the new entries of an RSS or Atom feed
network: true
watch:
  run: [python3, feed.py]
  every: 30m
  acknowledge: true
  parameters:
    type: object
    properties:
      feed: {type: string, description: A name from feeds.json}
      containing: {type: string, description: Only entries with this in their title}
    required: [feed]

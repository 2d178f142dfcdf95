"""One run of the agent, from the queued messages to the closing line."""

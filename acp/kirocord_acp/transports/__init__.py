"""The ways to reach an agent: a local process, or a WebSocket."""

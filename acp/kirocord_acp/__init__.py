"""Talks to coding agents over the Agent Client Protocol. Knows nothing of chat."""

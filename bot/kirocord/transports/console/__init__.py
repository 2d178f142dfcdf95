"""The terminal as a chat transport."""

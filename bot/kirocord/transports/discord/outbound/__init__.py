"""Replies, streamed answers and components, on their way to Discord."""

"""The product: conversations, turns, and the features that people use. It knows no chat service."""

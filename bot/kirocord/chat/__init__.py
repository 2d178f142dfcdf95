"""The product: conversations, turns, commands and their wording. It knows no chat service."""

"""Checkpoints of a working folder, kept in a git folder of the bot's own."""

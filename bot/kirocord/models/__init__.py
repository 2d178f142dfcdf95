"""Aliases, visibility and resolution: pure functions of a catalog."""

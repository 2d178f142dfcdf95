"""A conversation's one owner, its stored row, and the register of those that are awake."""

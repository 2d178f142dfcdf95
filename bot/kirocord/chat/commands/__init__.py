"""The commands, behind `/name`, `!name` and the buttons on every transport."""

"""The folders that conversations work in."""

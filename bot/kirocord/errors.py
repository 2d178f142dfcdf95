"""The error that ends a subcommand with a message instead of a traceback."""


class SetupError(Exception):
    """Something that the operator must fix. The text names the cause and the remedy."""

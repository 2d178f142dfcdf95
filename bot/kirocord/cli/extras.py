"""Optional parts of an installation."""

from importlib.util import find_spec

from kirocord.errors import ConfigError


def require_buzz() -> None:
    """Refuse to go on if the Buzz transport's library is not installed."""
    if not find_spec("nostr_sdk"):
        raise ConfigError(
            "[buzz] needs the buzz extra. Install kirocord again with it: pip install '.[buzz]'"
        )

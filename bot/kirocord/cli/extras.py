"""Optional parts of an installation."""

from importlib.util import find_spec

from kirocord.errors import SetupError


def require_buzz() -> None:
    if not find_spec("nostr_sdk"):
        raise SetupError(
            "[buzz] needs the buzz extra. Install kirocord again with it: pip install '.[buzz]'"
        )

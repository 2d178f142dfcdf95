"""The keys and the address in `[buzz]`, checked."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from nostr_sdk import Keys, NostrSdkError, PublicKey, RelayUrl

from kirocord.config.schema import BuzzConfig
from kirocord.errors import SetupError

_T = TypeVar("_T")

_PUBLIC_KEY = "a public key: npub… or 64 hex digits"


@dataclass(frozen=True)
class Identity:
    """People are named by their public keys, in hex."""

    relay: RelayUrl
    keys: Keys
    owner: str
    users: tuple[str, ...]

    @classmethod
    def of(cls, config: BuzzConfig) -> "Identity":
        def person(key: str, written: str) -> str:
            return _parsed(PublicKey.parse, written, key, _PUBLIC_KEY).to_hex()

        return cls(
            _parsed(RelayUrl.parse, config.relay_url, "relay_url", "a ws:// or wss:// address"),
            _parsed(Keys.parse, config.private_key, "private_key", "nsec… or 64 hex digits"),
            person("owner", config.owner),
            tuple(person("allowed_users", each) for each in config.allowed_users),
        )

    @property
    def agent(self) -> str:
        return self.keys.public_key().to_hex()

    @property
    def secrets(self) -> tuple[str, str]:
        """The key in both of its spellings."""
        return self.keys.secret_key().to_hex(), self.keys.secret_key().to_bech32()


def _parsed(parse: Callable[[str], _T], written: str, key: str, expected: str) -> _T:
    try:
        return parse(written)
    except NostrSdkError:
        # The value stays out of the message: people paste private keys in the wrong place.
        raise SetupError(f"[buzz] {key} must be {expected}.") from None

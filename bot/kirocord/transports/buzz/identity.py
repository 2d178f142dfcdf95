"""The keys and the address in `[buzz]`, checked."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import nostr_sdk as nostr
from nostr_sdk import Keys, NostrSdkError, PublicKey, RelayUrl
from pydantic import TypeAdapter, ValidationError

from kirocord.config.schema import BuzzConfig
from kirocord.errors import ConfigError
from kirocord.transports.buzz.events import Draft

_T = TypeVar("_T")

_PUBLIC_KEY = "a public key: npub… or 64 hex digits"


@dataclass(frozen=True)
class Identity:
    """Who the agent is, and whom it serves. People are named by their public keys, in hex."""

    relay: RelayUrl
    keys: Keys
    owner: str
    users: tuple[str, ...]
    # The owner's NIP-OA tag, or empty.
    auth_tag: list[str]

    @classmethod
    def of(cls, config: BuzzConfig) -> "Identity":
        """Check the section, or raise `ConfigError`."""

        def person(key: str, written: str) -> str:
            return _parsed(PublicKey.parse, written, key, _PUBLIC_KEY).to_hex()

        owner = person("owner", config.owner)
        return cls(
            _parsed(RelayUrl.parse, config.relay_url, "relay_url", "a ws:// or wss:// address"),
            _parsed(Keys.parse, config.private_key, "private_key", "nsec… or 64 hex digits"),
            owner,
            tuple(person("allowed_users", each) for each in config.allowed_users),
            _auth_tag(config.auth_tag, owner) if config.auth_tag else [],
        )

    @property
    def agent(self) -> str:
        """The agent's public key."""
        return self.keys.public_key().to_hex()

    @property
    def secrets(self) -> tuple[str, str]:
        """The key in both of its spellings."""
        return self.keys.secret_key().to_hex(), self.keys.secret_key().to_bech32()

    def sign(self, draft: Draft, at: int | None = None) -> nostr.Event:
        """Sign a draft, with the owner's tag. At the same second, it has the same id."""
        tags = [nostr.Tag.parse(tag) for tag in (*draft.tags, self.auth_tag) if tag]
        builder = nostr.EventBuilder(nostr.Kind(draft.kind), draft.content).tags(tags)
        if at:
            builder = builder.custom_created_at(nostr.Timestamp.from_secs(at))
        return builder.finalize(self.keys)


def _auth_tag(written: str, owner: str) -> list[str]:
    try:
        tag = TypeAdapter(list[str]).validate_json(written)
    except ValidationError:
        tag = []
    match tag:
        case ["auth", signer, _, signature] if re.fullmatch("[0-9a-f]{128}", signature):
            if signer != owner:
                raise ConfigError("[buzz] auth_tag must be made by the key in [buzz] owner.")
            return tag
    raise ConfigError(
        '[buzz] auth_tag must be JSON: ["auth", "OWNER IN HEX", "CONDITIONS", "SIGNATURE"].'
    )


def _parsed(parse: Callable[[str], _T], written: str, key: str, expected: str) -> _T:
    try:
        return parse(written)
    except NostrSdkError:
        # The value stays out of the message: people paste private keys in the wrong place.
        raise ConfigError(f"[buzz] {key} must be {expected}.") from None

"""The Buzz transport: a team chat on a Nostr relay."""

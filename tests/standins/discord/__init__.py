"""Discord on loopback, for the real hikari client to talk to."""

"""Stand-ins for Discord, Kiro and Buzz's people, all on loopback."""

"""The files that operators edit: `kirocord.toml` and `aliases.toml`."""

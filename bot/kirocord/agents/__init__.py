"""The agents that a bot serves: their presets, how each is started, and what each offers."""

"""The Discord transport, on hikari and Lightbulb."""

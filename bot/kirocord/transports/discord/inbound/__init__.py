"""Messages, slash commands and clicks, on their way to `chat`."""

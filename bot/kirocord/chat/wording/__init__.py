"""Every word that the bot says in chat."""

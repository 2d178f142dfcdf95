"""The ways in and out: chat services, the terminal and HTTP, and what they share."""

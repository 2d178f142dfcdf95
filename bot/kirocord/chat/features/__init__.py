"""What people can ask for. Each feature holds its commands, buttons, logic and words."""

"""The parts of the crash test: the troubles, the people, and what must hold in the end."""

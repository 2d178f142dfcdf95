"""`ship`, which takes a thread's work to the team's branch."""

"""Takes a worktree's work to the team's branch, and keeps the base fresh."""

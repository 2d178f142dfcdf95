"""A worktree for each conversation: a clone that borrows the project's objects."""

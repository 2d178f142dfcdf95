"""Reports that change nothing: `status`, `threads`, `usage` and `scores`."""

"""Shows what turns changed, and takes it back: `diff`, `undo`, `redo`, `retry` and `log`."""

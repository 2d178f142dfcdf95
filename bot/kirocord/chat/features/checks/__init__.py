"""The project's check: it runs after a turn, and a failure can be mended by hand or by itself."""

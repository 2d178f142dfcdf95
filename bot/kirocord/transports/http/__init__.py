"""Health, metrics and signed interactions."""

"""A run's folder on disk: its files, their format and its lock."""

"""From a task file to its items and splits."""

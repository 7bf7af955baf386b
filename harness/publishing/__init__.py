"""Checking and publishing results, and exporting checkpoints."""

"""A benchmark harness with a leaderboard that says which differences are real."""

__version__ = "0.1.0"

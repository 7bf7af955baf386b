"""Metrics, intervals, paired tests and ranks, all from saved predictions."""

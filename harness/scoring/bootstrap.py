"""Where harness/site/entries.py finds these names, until it imports them from `intervals`."""

from harness.scoring.intervals import Estimate, measure

__all__ = ["Estimate", "measure"]

"""Units of work, their cache, and where they run."""

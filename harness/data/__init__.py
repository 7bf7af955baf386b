"""From pinned files to items and training text."""

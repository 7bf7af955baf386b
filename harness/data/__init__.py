"""From pinned files to rows and training text."""

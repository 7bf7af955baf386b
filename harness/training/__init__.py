"""Training stages, one file an objective."""

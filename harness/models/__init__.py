"""Finding, loading and running models."""

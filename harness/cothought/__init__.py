"""A training corpus that a model writes (Zhang et al. 2023; Groeneweg 2024)."""

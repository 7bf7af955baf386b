"""A submission file: reading it, and checking that its parts and tasks fit together."""

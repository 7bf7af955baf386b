"""The back end `transformers`."""

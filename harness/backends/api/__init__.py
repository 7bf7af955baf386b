"""The back end `openai`."""

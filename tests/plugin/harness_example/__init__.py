"""A plug-in that adds a kind, a method and a back end."""

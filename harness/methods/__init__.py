"""How a model answers an item, one file a method. A method sees no test label and no weights: only text and replies."""

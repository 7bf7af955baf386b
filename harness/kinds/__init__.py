"""What sorts of item there are, one file a kind."""

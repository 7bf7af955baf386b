"""One loop, which every stage trains with."""

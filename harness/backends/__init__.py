"""What answers a method's requests: weights on this machine, a server, or a plug-in."""

"""What can be said about a network by looking at it."""

"""What compiled code stands on: the decorator, vectors, random streams and threads."""

"""The child process that runs the image model, where it cannot hold the GIL or crash the node."""

"""Find the dependencies that a tree declares for Python and Node, and install them."""

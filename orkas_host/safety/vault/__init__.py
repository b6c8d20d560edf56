"""Everything secret that the host stores, and the key to it."""

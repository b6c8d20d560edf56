"""A confined child's network: the egress proxy that is its only way out, and the ports that lead in."""

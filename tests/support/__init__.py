"""Real parts for the tests: a machine, repos and servers."""

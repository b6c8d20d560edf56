"""What a child process may reach. The modules in `backends` have the operating system enforce it."""

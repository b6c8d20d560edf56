"""The file tools of the host's own agent. They run in the host, and open files through the path sandbox."""

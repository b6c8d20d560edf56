"""A workspace on another machine, where `orkas-remote` runs the file tools and the shell."""

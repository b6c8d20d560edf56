"""Mechanism only. Nothing here opens a file, a socket or a process."""

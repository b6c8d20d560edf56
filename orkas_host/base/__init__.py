"""Every other layer builds on these: errors, folders, settings, stored files and terminal output."""

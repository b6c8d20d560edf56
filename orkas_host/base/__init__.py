"""What every other layer needs: errors, folders, settings, stored files and terminal output."""

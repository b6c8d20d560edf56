"""Install what a project brings, and edit its files."""

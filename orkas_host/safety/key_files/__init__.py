"""Files that hold keys: telling them, reading their secrets, and following those of a workspace."""

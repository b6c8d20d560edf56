"""The knowledge base holds the files and folders that the user has added for agents to search."""

"""Recognise files that hold keys, read their secrets, and keep track of those in a workspace."""

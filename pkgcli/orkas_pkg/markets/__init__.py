"""Marketplaces: repos that list plugins."""

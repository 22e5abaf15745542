"""Brings each stored dimension up to date with its tables."""

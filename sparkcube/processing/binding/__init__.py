"""Checks a model against its real tables, and gives it their types."""

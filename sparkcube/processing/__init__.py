"""A run. pipeline.py shows it from top to bottom."""

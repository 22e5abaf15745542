"""Computes the rows that a batch writes."""

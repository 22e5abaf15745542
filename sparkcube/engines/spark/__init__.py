"""Answers from the stored cube or the facts, in Spark."""

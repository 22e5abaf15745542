"""Answers from the stored cube, with no JVM."""

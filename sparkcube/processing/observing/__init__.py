"""Finds what happened to the facts and their members since the cube was built."""

"""A model's `format`: checking it, and showing a value under it. Pure Python."""

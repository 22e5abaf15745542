"""What a cube is: dimensions, measure groups, measures and calculations. Pure Python."""

"""What runs the SQL of an answer."""

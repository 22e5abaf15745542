"""SQL text: tokens, quoting, and users' expressions. Pure Python."""

"""The columns that sparkcube adds beside a fact's own. They share a prefix that a model may not read."""

OURS = "_sparkcube_"

PARTITION = f"{OURS}partition"
SIGN = f"{OURS}sign"
"""1 for a row that came, and -1 for one that went."""
NEW_FILE = f"{OURS}in_new_file"

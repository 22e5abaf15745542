"""From YAML to a checked model, with lines and suggestions. Pure Python."""

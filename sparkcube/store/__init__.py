"""The stored format: tables, columns, the state, its schema and its migrations. Pure Python."""

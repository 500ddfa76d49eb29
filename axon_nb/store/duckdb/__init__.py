"""A DuckDB store: the owner process that opens the file, and its clients."""

"""Import, export, and adapters for other frameworks."""

"""One module for each family of files that can be imported."""

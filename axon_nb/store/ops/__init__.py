"""The store's logic and SQL, written once for every engine."""

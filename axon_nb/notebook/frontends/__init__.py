"""One small adapter for each front end, which says what its page shows."""

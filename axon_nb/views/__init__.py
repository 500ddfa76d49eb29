"""HTML and text for turns, timelines and diffs."""

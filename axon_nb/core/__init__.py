"""Entries, turns, the tree, placement and diffs. Pure: no I/O."""

"""HTML and text for turns, timelines, diffs and items.

The interactive views are in `live`.
"""

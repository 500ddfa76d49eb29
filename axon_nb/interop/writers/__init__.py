"""One module for each form that a thread can be exported in."""

"""The public objects: `axon`, `Thread`, `Session` and the library."""

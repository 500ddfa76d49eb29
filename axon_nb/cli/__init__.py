"""The command set behind `axon` and `%axon`."""

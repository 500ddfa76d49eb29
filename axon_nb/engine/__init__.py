"""Running a call: its queue, its plan, the model's turn and the commit. Start at `pipeline`."""

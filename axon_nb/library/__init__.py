"""What threads make and learn: artifacts, memories, skills and rubrics."""

"""Scripts that run in other processes, some in the user's own environment."""

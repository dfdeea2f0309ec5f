"""Which values and names are the user's, and their replacement by ours."""

"""What the user gets: the bundle, its script, the issue text and the explanation."""

"""The reference for linalg."""

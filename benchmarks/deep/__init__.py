"""Deep models in half precision, each with one bug at a random depth."""

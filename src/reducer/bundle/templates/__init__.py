"""Python that is copied into bundles. It needs only NumPy, and for XLA, jax."""

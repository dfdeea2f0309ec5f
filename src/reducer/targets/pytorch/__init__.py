"""The reference for torch ops."""

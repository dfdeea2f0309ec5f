"""Writes a reduction's findings into a bundle, in the target's own spelling, and confirms them there."""

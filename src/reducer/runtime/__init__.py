"""Scratch folders, processes, warm workers and cancellation."""

"""XLA through PJRT: its worker, reproducer and releases."""

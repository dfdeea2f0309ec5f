"""IREE: its tools, devices, values, reproducer and releases."""

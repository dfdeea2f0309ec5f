"""Measures verdicts from both sides: false alarms on healthy programs, and misses of injected faults."""

"""The verdict on one case: comparison, noise, open behaviour, signatures and flakiness."""

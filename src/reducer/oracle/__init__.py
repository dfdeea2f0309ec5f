"""The verdict on one case, and the interestingness test that holds a reduction to one bug."""

"""The one driver: the order of passes, parallel tries, and the gate that every candidate goes through."""

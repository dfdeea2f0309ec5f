"""The search: the driver, the gate, the total order, and the passes that serve every language."""

"""linalg and the other upstream dialects on tensors."""

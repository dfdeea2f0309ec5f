"""An evaluator for linalg and its neighbours, written from their documentation and vectorised with NumPy."""

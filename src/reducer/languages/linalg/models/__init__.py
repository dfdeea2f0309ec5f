"""The op models of linalg and of the dialects that come with it."""

"""Many modules in, one bundle for each distinct bug out. `suite` is the entry."""

"""The input languages. Each folder holds one: its import, syntax, builders, op models, own passes and exports."""

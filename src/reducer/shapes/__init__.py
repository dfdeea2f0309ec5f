"""Shape constraints, their solver, and the rewriting of sizes, ranks and element types."""

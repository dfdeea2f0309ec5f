"""Rules for StableHLO, and for the CHLO, Shardy and func ops that come with it."""

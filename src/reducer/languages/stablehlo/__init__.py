"""StableHLO, with the CHLO and Shardy ops that come with it."""

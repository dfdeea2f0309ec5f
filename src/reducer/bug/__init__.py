"""One bug: how it is found, how it is told from others, and the tests that a search asks about it."""

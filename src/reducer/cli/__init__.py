"""The command line: click commands and their display, and no logic."""

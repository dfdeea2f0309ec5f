"""The bundle: plain records, their storage and their rendering. Nothing here runs anything."""

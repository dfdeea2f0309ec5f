"""What may be taken from a stranger's text: the flags, passes and attributes that are known to be harmless."""

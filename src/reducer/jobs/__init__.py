"""What a user can ask for: check, reduce, all bugs, triage, bisect and targets."""

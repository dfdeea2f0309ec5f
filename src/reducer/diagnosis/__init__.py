"""What is found out about a reduced bug: its guilty pass, what it needs, its workaround and its regression tests."""

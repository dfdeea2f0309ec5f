"""Many modules (`suite`), and many releases (`bisection`)."""

"""The results table of a paper: graphs × victims × attacks × budgets, with paired t-tests."""

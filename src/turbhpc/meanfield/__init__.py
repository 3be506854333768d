"""Mean-field closures: plane-averaged second moments, their budgets, and fits to those."""

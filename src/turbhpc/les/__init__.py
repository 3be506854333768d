"""Large-eddy simulation: closures inside a Dedalus solver, judged against a fine run."""

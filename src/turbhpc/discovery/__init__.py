"""From weak-form integrals to equations, constraints and wall conditions."""

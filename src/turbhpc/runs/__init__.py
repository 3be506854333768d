"""What is worked out from a saved run alone: its summary, refits and closures."""

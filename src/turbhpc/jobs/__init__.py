"""Before a job is queued: its script, the resources it needs, and checks on the installation."""

"""The run's folder and the result that users see."""

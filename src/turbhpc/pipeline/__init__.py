"""The path from frames to a result: reduce on every rank, merge, and record on the root."""

"""Stored data: files of many formats, arrays in memory, and single steps of a stream."""

"""report.html and its exports. A figure is described once, as data, and drawn for either."""

"""The HTTP routes and metrics."""

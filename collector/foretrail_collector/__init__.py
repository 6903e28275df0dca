"""Requests in, clean batches out."""

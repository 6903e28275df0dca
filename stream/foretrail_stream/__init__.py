"""Batches in, durable state out."""

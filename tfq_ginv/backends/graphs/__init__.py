"""Batches of graphs on any backend."""

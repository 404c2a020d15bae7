"""Batches, batch plans and resumable streams."""

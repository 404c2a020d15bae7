"""Alignments and error rates."""

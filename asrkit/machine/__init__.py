"""Cores, threads, GPUs and the libraries that compute on them."""

"""Weights & Biases runs, written from the store."""

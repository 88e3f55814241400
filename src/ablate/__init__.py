"""Hyperparameter ablations with verdicts."""

"""Typed run specs and their identity."""

"""Fits ranking models to history, and evaluates them."""

"""Rensou's storage layer in Redis."""

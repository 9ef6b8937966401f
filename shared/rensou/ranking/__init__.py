"""Turns a query into a ranked list of pages, by reading a view."""

"""Importers that convert bookmark exports, browser history, tables and feeds into events."""

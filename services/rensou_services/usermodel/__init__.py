"""The worker service that maintains the view histories and sentences for word graphs."""

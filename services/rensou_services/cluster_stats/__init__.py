"""The worker service that maintains bookmarks, their bitmaps and the n/k counters."""

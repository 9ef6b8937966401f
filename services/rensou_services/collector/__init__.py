"""The collector service, which creates events from feeds, web pages and other applications."""

"""The web dashboard: static files and the routes that serve them."""

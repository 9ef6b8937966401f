"""HTTP infrastructure that all services share."""

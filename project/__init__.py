"""The demo site: an issue tracker that agents reach through the guarded endpoint."""

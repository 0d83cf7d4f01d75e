"""The HTTP side: reading a request, and saying no in the way that OAuth clients expect."""

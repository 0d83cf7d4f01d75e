"""A small product with a DRF API, for the tests of what exposes one."""

"""Tests that start real servers and drive them with real clients."""

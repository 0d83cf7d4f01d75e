"""What scripts/demo runs. The site itself imports none of it."""

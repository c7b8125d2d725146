"""The files that people and other tools write."""

"""Training a detector from sets."""

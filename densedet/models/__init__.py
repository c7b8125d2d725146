"""The detector: its network, its file, and running it on a photo."""

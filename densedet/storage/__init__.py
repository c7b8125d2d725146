"""Places, photos and sets."""

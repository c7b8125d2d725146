"""From a photo's bytes to its pixels."""

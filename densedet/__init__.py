"""Find and count objects in densely packed photos."""

__version__ = "0.1.0"

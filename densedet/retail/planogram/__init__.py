"""A realogram against its plan."""

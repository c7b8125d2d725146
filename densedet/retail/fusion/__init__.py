"""From a visit's overlapping photos to its realogram."""

"""The layout of the shelf head's output, for code that has no need of torch."""

STRIDE = 8
"""Pixels of the network's input for each cell of a map."""
EDGE, EMPTY = 0, 1
"""The logits that a shelf's edge runs through a cell, and that the cell is space which a product could fill."""
TURNS = slice(2, 6)
"""The logits that the picture has been turned anticlockwise by 0, 1, 2 or 3 right angles."""
CHANNELS = 6

"""Catalogues and planograms."""

"""An audit's tables, as SQL views of its store."""

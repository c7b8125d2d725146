"""Label and prediction files of other tools: a module for each format."""

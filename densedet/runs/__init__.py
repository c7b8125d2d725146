"""A run: its spec, its folder, the worker that fills it and the reducer that reads it."""

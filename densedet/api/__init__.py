"""The Python API. `densedet` itself offers its names, and imports each one's module on first use."""

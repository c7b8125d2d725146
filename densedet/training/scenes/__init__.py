"""Generated shop scenes with exact labels, for the demo, for tests and as extra training data."""

from densedet.training.scenes.scene import Scene, draw_scene

__all__ = ["Scene", "draw_scene"]

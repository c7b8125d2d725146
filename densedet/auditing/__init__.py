"""An audit's stages: of frames, of pairs and of visits."""

"""Running a model on a photo: model files, scale, tiles, runtimes, and other people's models."""

"""Other people's detectors: those of transformers and torchvision, and any Python function."""

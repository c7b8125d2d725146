"""This process's place among those that `torchrun` started."""

import os


def rank() -> int:
    return int(os.environ.get("RANK", 0)) if process_count() > 1 else 0


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", 1))

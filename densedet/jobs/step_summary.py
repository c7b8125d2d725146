"""The summary that GitHub Actions shows on a job's page."""

import os

from densedet.progress import say


def add_to_step_summary(markdown: str) -> None:
    """Nothing happens outside GitHub Actions, and a summary that cannot be written costs no verdict."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8", errors="replace") as file:
                file.write(f"\n{markdown}")
        except OSError as error:
            say(f"Warning: the verdict is not in GITHUB_STEP_SUMMARY: {error}.")

"""Linux namespaces of a test's own: a network with no route out, private mounts, and processes that end with it."""

import shutil
import subprocess

import pytest

UNSHARE = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]


def isolated(*needs, setup="true"):
    """A prefix that runs a command in new namespaces, after a shell `setup`. Skips the test where there are none."""
    if missing := [tool for tool in ("unshare", "ip", *needs) if not shutil.which(tool)]:
        pytest.skip(f"{', '.join(missing)} is not installed")
    prefix = [*UNSHARE, "sh", "-c", f'ip link set lo up && {setup} && "$@"', "sh"]
    if (trial := subprocess.run([*prefix, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"namespaces cannot be made here: {trial.stderr.strip()}")
    return prefix

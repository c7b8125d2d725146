"""Linux namespaces of a test's own: a network with no route out, private mounts, and processes that end with it."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

UNSHARE = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
PATIENT = [
    "RAY_worker_niceness=0",
    "RAY_worker_register_timeout_seconds=300",
    "RAY_agent_register_timeout_ms=300000",
    "RAY_DASHBOARD_STARTUP_TIMEOUT_S=300",
]
"""Ray's own limits are too short for a busy machine."""


def isolated(*needs, setup="true"):
    """A prefix that runs a command in new namespaces, after a shell `setup`. Skips the test where there are none."""
    if missing := [tool for tool in ("unshare", "ip", *needs) if not shutil.which(tool)]:
        pytest.skip(f"{', '.join(missing)} is not installed")
    prefix = [*UNSHARE, "sh", "-c", f'ip link set lo up && {setup} && "$@"', "sh"]
    if (trial := subprocess.run([*prefix, "true"], capture_output=True, text=True)).returncode:
        pytest.skip(f"namespaces cannot be made here: {trial.stderr.strip()}")
    return prefix


def run_cluster(module, *arguments, setup="true"):
    """Run a module that starts a Ray cluster, which ends with it. Returns the finished process."""
    prefix = isolated(setup=setup)
    with tempfile.TemporaryDirectory(dir="/tmp") as short:  # Ray's socket paths must fit in 107 bytes
        command = [*prefix, "env", f"RAY_TMPDIR={short}", *PATIENT, sys.executable, "-m", module, *map(str, arguments)]
        result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=1200)
        autoscaler = [log.read_text()[-3000:] for log in Path(short).glob("ray/session_latest/logs/monitor.*")]
    assert result.returncode == 0, "\n".join([result.stderr, *autoscaler])
    return result

import re
import shlex
from importlib import metadata
from pathlib import Path

import kubernetes_validate
import pytest
import typer
import yaml

from densedet.cli import app
from densedet.jobs.workflow import read_workflow

ROOT = Path(__file__).parents[2]
TEXT = {name: (ROOT / "cluster" / name).read_text() for name in ("rayjob.yaml", "nightly.yaml", "launcher.yaml")}
RAYJOB, NIGHTLY = yaml.safe_load(TEXT["rayjob.yaml"]), yaml.safe_load(TEXT["nightly.yaml"])
COMMANDS = {
    "rayjob": shlex.split(RAYJOB["spec"]["entrypoint"]),
    "nightly": NIGHTLY["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0]["command"],
    "launcher": shlex.split(re.search(r"densedet submit .*", TEXT["launcher.yaml"])[0]),
}


def test_the_cron_job_fits_kubernetes_schema():
    kubernetes_validate.validate(NIGHTLY, "1.33", strict=True)


def test_the_ray_jobs_pods_fit_kubernetes_schema_and_its_ray_is_ours():
    cluster = RAYJOB["spec"]["rayClusterSpec"]
    for group in [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]:
        kubernetes_validate.validate({"apiVersion": "v1", "kind": "Pod", **group["template"]}, "1.33", strict=True)
    assert cluster["rayVersion"].split(".")[:2] == metadata.version("ray").split(".")[:2]


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_the_commands_parse_and_their_workflows_take_their_variables(command):
    program, name, *arguments = command
    group = typer.main.get_command(app)
    _, resolved, _ = group.resolve_command(group.make_context(program, [name]), [name])
    options = resolved.make_context(name, arguments).params
    assert program == "densedet"
    assert read_workflow(str(ROOT / options["workflow"]), dict(pair.split("=", 1) for pair in options["var"]))


def test_the_dockerfile_copies_files_that_exist():
    copies = re.findall(r"^COPY (.*) \S+$", (ROOT / "cluster/Dockerfile").read_text(), re.MULTILINE)
    sources = " ".join(copies).split()
    assert "workflows" in sources
    assert all((ROOT / source).exists() for source in sources)

"""Running the command line as a user does."""

import functools
import io
import json
import signal
import subprocess
import sys
import time

from PIL import Image
from typer.testing import CliRunner

from densedet.cli import app


def invoke(*arguments):
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)


def densedet(*arguments, exits=0):
    """Run a command in this process, check its exit code, and return its JSON."""
    result = invoke(*arguments, "--json")
    assert result.exit_code == exits, result.stderr
    return json.loads(result.stdout)


def refusal(*arguments):
    """The message of a command that must exit 2."""
    return densedet(*arguments, exits=2)["error"]


def launch(*arguments, prefix=(), **options):
    """Start a command in a process group of its own."""
    command = [*prefix, sys.executable, "-m", "densedet", *arguments, "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    # A shell's background job ignores Ctrl-C, and its children would inherit that.
    hear_ctrl_c = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return subprocess.Popen(list(map(str, command)), start_new_session=True, preexec_fn=hear_ctrl_c, **pipes, **options)


def finish(process, exits=0):
    output, messages = process.communicate(timeout=400)
    assert process.returncode == exits, messages
    return json.loads(output)


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def encoded(image=None, kind="JPEG", *, orientation=None, **options):
    image, buffer = image or Image.new("RGB", (200, 100), "grey"), io.BytesIO()
    if orientation is not None:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder

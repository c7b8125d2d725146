"""The wheels that densedet needs beyond PyTorch's usual stack: fetching them, and running Python with them offline.

python -m benchmarks.wheels ARGUMENTS_OF_PYTHON...
"""

import os
import re
import subprocess
import sys
import tempfile
import tomllib
from importlib import metadata
from pathlib import Path

KIT = Path("gpu-kit")
USUAL_STACK = {
    *("torch", "torchvision", "timm", "safetensors", "huggingface-hub", "onnx", "onnxruntime", "numpy", "numba"),
    *("llvmlite", "pyarrow", "opencv-python-headless", "pillow", "lxml", "psutil", "pytest", "hypothesis"),
}
"""What the other machine must have. Most are too large to carry."""
_DONE_WITHOUT = {"ray", "botocore", "av", "aiohttp"}
_FOR_AUDITS = {"duckdb"}
"""It takes half of a kit."""
_FOR_BENCHMARKS = ["faster-coco-eval"]
_PLATFORMS = [f"manylinux_2_{glibc}_x86_64" for glibc in range(17, 35)] + ["manylinux2014_x86_64"]
_PIP = sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"


def wanted(audits: bool = False) -> dict[str, str]:
    """The versions that are installed here, by name, of densedet's other dependencies and of theirs."""
    from packaging.requirements import Requirement

    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    left_out = {*USUAL_STACK, *_DONE_WITHOUT, *(() if audits else _FOR_AUDITS)}
    versions, waiting = {}, [*project["dependencies"], *_FOR_BENCHMARKS]
    while waiting:
        needed = Requirement(waiting.pop())
        name = re.sub(r"[_.]", "-", needed.name.lower())
        if name not in {*left_out, *versions} and (not needed.marker or needed.marker.evaluate()):
            versions[name] = metadata.version(name)
            waiting += metadata.requires(name) or ()
    return versions


def download(folder: Path, python: str, audits: bool) -> None:
    """For Linux on x86-64 with this version of Python."""
    target = "--python-version", python, *(f"--platform={platform}" for platform in _PLATFORMS)
    pins = (f"{name}=={version}" for name, version in wanted(audits).items())
    subprocess.run([*_PIP, "download", "--no-deps", "--only-binary=:all:", *target, "-d", folder, *pins], check=True)


def _is_installed(name: str, version: str) -> bool:
    return any(each.version == version for each in metadata.distributions(name=name))


def main() -> None:
    """Those of the kit's wheels that Python lacks go to a temporary folder, ahead of what is installed."""
    with tempfile.TemporaryDirectory(prefix="densedet-wheels-") as site:
        if lacking := [wheel for wheel in KIT.glob("wheels/*.whl") if not _is_installed(*wheel.name.split("-")[:2])]:
            subprocess.run([*_PIP, "install", "--no-index", "--no-deps", "--target", site, *lacking], check=True)
        path = os.pathsep.join(filter(None, [site, os.environ.get("PYTHONPATH")]))
        sys.exit(subprocess.run([sys.executable, *sys.argv[1:]], env=os.environ | {"PYTHONPATH": path}).returncode)


if __name__ == "__main__":
    main()

"""The checks of one machine. On a cluster they run on each node."""

import platform
from functools import cached_property, partial
from importlib import import_module
from typing import TYPE_CHECKING

import psutil

from densedet import __version__
from densedet.inference.file import Model
from densedet.inference.runtimes import nvidia
from densedet.inference.runtimes.devices import Runtime, gpu_count, pick_device
from densedet.inference.runtimes.onnx_network import has_gpu_package, onnx_runtime, open_session
from densedet.jobs.doctor.checks import Check, attempt
from densedet.options.doctor import DoctorJob
from densedet.settings import Settings
from densedet.storage.access import check_reading
from densedet.threads import cores

if TYPE_CHECKING:
    from densedet.jobs.doctor.scenes import SceneTrial

_LIBRARIES = ("torch", "torchvision", "timm", "numba", "pyarrow")
_REINSTALL = "Install densedet again, in a new virtual environment."
_ON_GPU = "See in `nvidia-smi` whether the GPU is full or faulty, and leave it out with CUDA_VISIBLE_DEVICES."


class Machine(Settings):
    checks: list[Check]
    gpus: int = 0
    """That can be used."""
    runtime: Runtime | None = None
    photos_per_second: float | None = None
    """Of 8 MP, by one process with every core and at most one GPU. None where a check that it needs has failed."""


def examine(job: DoctorJob) -> Machine:
    return _Examination(job).result()


class _Examination:
    def __init__(self, job: DoctorJob) -> None:
        self._job, self._gpus = job, 0
        self._runtime: Runtime | None = None
        self._rate: float | None = None

    def result(self) -> Machine:
        checks = [attempt("machine", _hardware, _REINSTALL), attempt("libraries", _libraries, _REINSTALL)]
        if checks[-1].ok:
            checks += [attempt("gpu", self._find_gpus, _ON_GPU), attempt("cpu results", self._on_cpu, _REINSTALL)]
            checks += [attempt(f"gpu {n} results", partial(self._on_gpu, n), _ON_GPU) for n in range(self._gpus)]
        if all(check.ok for check in checks):
            checks.append(attempt("speed", self._speed, _ON_GPU if self._gpus else _REINSTALL))
        if self._gpus:
            checks.append(attempt("onnx on gpu", self._onnx_on_gpu, _REINSTALL))
        if self._job.images:
            checks.append(attempt("reading", self._read, "Check the path and your access to it."))
        return Machine(checks=checks, gpus=self._gpus, runtime=self._runtime, photos_per_second=self._rate)

    @cached_property
    def _model(self) -> Model:
        return Model.load()

    @cached_property
    def _trial(self) -> "SceneTrial":
        from densedet.jobs.doctor.scenes import SceneTrial  # it needs the libraries that are being checked

        return SceneTrial(self._model)

    def _find_gpus(self) -> str:
        if self._job.device == "cpu":
            return "Not asked for."
        # On a cluster, the head of GPU workers need have none itself.
        if pick_device("auto" if self._job.address else self._job.device) == "cpu":
            return "None is visible, so the CPU is used. If there should be one, --device cuda says what to do."
        import torch

        self._gpus, driver = gpu_count(), nvidia.find_driver()
        gpus = map(torch.cuda.get_device_properties, range(self._gpus))
        names = ", ".join(f"{gpu.name} ({gpu.total_memory / 2**30:.0f} GiB)" for gpu in gpus)
        return f"{names}. The driver runs CUDA {driver.cuda[0]}.{driver.cuda[1]}." if driver else f"{names}."

    def _on_cpu(self) -> str:
        runtime = self._model.runtime("cpu")
        finding = self._trial.compare(self._model.predictor(runtime), "Run with --precision fp32 on this machine.")
        return f"In {runtime.precision}, {finding}"

    def _on_gpu(self, number: int) -> str:
        import torch

        with torch.cuda.device(number):
            predictor = self._model.predictor(runtime := self._model.runtime("cuda"))
        return f"In {runtime.precision}, {self._trial.compare(predictor, f'Try --precision fp32. {_ON_GPU}')}"

    def _speed(self) -> str:
        self._runtime = self._model.runtime("cuda" if self._gpus else "cpu")
        predictor = self._model.predictor(self._runtime, threads=1)
        self._rate, shares = self._trial.speed(predictor, self._job.seconds)
        steps = ", ".join(f"{step} {shares[step]:.0%}" for step in sorted(shares, key=lambda step: -shares[step]))
        return f"{self._rate:,.1f} photos a second at 8 MP, on {'one GPU' if self._gpus else 'the CPU'} ({steps})."

    def _onnx_on_gpu(self) -> str:
        if not has_gpu_package():
            return "Not installed. Only .onnx models need onnxruntime-gpu."
        open_session(self._model.int8_graph(), "cuda")
        return "onnxruntime-gpu starts."

    def _read(self) -> str:
        assert self._job.images
        photo = check_reading(self._job.images)
        return f"Listed {self._job.images}" + (f", and read {photo}." if photo else ". It begins with no photo.")


def _hardware() -> str:
    return (
        f"densedet {__version__}, Python {platform.python_version()}, {platform.system()} on {platform.machine()}, "
        f"{cores()} usable cores, {psutil.virtual_memory().total / 2**30:.0f} GiB."
    )


def _libraries() -> str:
    modules = [*map(import_module, _LIBRARIES), onnx_runtime()]
    return ", ".join(f"{module.__name__} {module.__version__}" for module in modules) + "."

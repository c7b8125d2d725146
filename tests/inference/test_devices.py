"""GPUs that cannot be used."""

import subprocess
import sys
from importlib import import_module
from types import SimpleNamespace

import pytest

from densedet.errors import InputError
from densedet.inference.runtimes import onnx_network
from densedet.inference.runtimes.nvidia import Build, Driver, Gpu, UnusableError, require_fit
from densedet.threads import cpu_limits
from tests.driving import encoded, finish, launch, write_files
from tests.inference.stand_in_driver import with_driver

DEFAULT = Build("2.14.1+cu130", "13.0", ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"])
OLDER = Build("2.14.1+cu126", "12.6", ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"])
K80, V100, T4, L4, H100, B200 = (
    Gpu(name, capability, 16 << 30)
    for name, capability in {"K80": 37, "V100": 70, "T4": 75, "L4": 89, "H100": 90, "B200": 100}.items()
)


@pytest.mark.parametrize(
    ("cuda", "gpus", "build"),
    [
        ((13, 0), [T4, L4, H100, B200], DEFAULT),
        ((12, 2), [V100], OLDER),
        ((13, 0), [B200], Build("2.14.1", "12.6", ["sm_90a", "compute_90"])),
    ],
)
def test_a_build_that_fits_is_accepted(cuda, gpus, build):
    require_fit(Driver(cuda, gpus), build)


@pytest.mark.parametrize(
    ("cuda", "gpus", "build", "says", "omits"),
    [
        ((12, 4), [H100], DEFAULT, "CUDA 12.4.*driver to 580 or later, or .*/cu126", "capability"),
        ((12, 8), [B200], DEFAULT, "driver to 580", "cu126"),
        ((11, 4), [T4], DEFAULT, "driver to 580", "cu126"),
        ((12, 2), [V100], DEFAULT, "V100 has compute capability 7.0.*/cu126", "580"),
        ((11, 4), [V100], DEFAULT, "driver to 525.*/cu126", "580"),
        ((11, 4), [K80], DEFAULT, "3.7.*newer GPU", "pip"),
        ((13, 0), [H100, V100, T4], DEFAULT, "CUDA_VISIBLE_DEVICES=0,2", "newer GPU"),
        ((13, 0), [B200], OLDER, "/cu130", "cu126`"),
        ((13, 0), [B200], Build("2.14.1+cpu", None, []), "without CUDA.*/cu130", "cu126"),
    ],
)
def test_a_misfit_names_a_mend_that_works_for_it(cuda, gpus, build, says, omits):
    with pytest.raises(UnusableError, match=says) as caught:
        require_fit(Driver(cuda, gpus), build)
    assert omits not in str(caught.value)


@pytest.mark.slow
@pytest.mark.parametrize(("driver", "says"), [({"version": 11040}, "Tesla T4"), ({"status": 803}, "reboot")])
def test_a_command_stops_rather_than_move_to_the_cpu(scenes, tmp_path, driver, says):
    if not import_module("torch").version.cuda:
        pytest.skip("this torch has no CUDA, and so chooses the CPU")
    command = "eval", scenes / "set", "--out", tmp_path / "run"
    error = finish(launch(*command, env=with_driver(tmp_path, **driver)), exits=2)["error"]
    assert says in error
    assert "--device cpu" in error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "visible", "device"), [(100, None, "auto"), (803, "-1", "auto"), (803, "", "auto"), (803, None, "cpu")]
)
def test_without_a_gpu_or_by_choice_the_cpu_runs_and_torch_is_not_imported(tmp_path, status, visible, device):
    environment = with_driver(tmp_path, status) | ({} if visible is None else {"CUDA_VISIBLE_DEVICES": visible})
    code = "import sys, densedet.inference.runtimes.devices as d\n"
    code += f"print(d.pick_device('{device}'), 'torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "cpu False\n"


@pytest.mark.slow
@pytest.mark.parametrize("status", [0, 803])
def test_a_torch_without_cuda_uses_the_cpu_and_says_so_once_unless_the_gpu_is_asked_for(tmp_path, status):
    def predict(*options):
        program = "import torch; torch.version.cuda = None; from densedet.__main__ import main; main()"
        command = [sys.executable, "-c", program, "predict", photos, "--format", "csv", "--json", *options]
        command += ["--out", tmp_path / f"{len(options)}.csv"]
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=False)

    environment, photos = with_driver(tmp_path, status), write_files(tmp_path / "photos", {"a.jpg": encoded()})
    default = predict()
    assert (default.returncode, default.stderr.count("Using the CPU: torch")) == (0, 1), default.stdout + default.stderr
    if not status:
        asked = predict("--device", "cuda")
        assert (asked.returncode, "built without CUDA" in asked.stdout) == (2, True)


def test_an_onnx_model_on_a_gpu_needs_the_gpu_package():
    if "CUDAExecutionProvider" in onnx_network.onnx_runtime().get_available_providers():
        pytest.skip("onnxruntime-gpu is installed")
    with pytest.raises(InputError, match="pip install onnxruntime-gpu"):
        onnx_network.open_session(b"", "cuda")


def test_an_onnx_session_that_fell_back_to_the_cpu_is_refused(monkeypatch):
    runtime = onnx_network.onnx_runtime()
    session = SimpleNamespace(get_providers=lambda: ["CPUExecutionProvider"])
    monkeypatch.setattr(runtime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(runtime, "InferenceSession", lambda *_, **__: session)
    with pytest.raises(InputError, match="could not load CUDA"):
        onnx_network.open_session(b"", "cuda")


@pytest.mark.parametrize(
    ("groups", "files", "limits"),
    [
        ("0::/", {"cpu.max": "250000 100000\n"}, [2.5]),
        ("0::/", {"cpu.max": "max 100000\n"}, []),
        ("0::/pod/job", {"pod/cpu.max": "400000 100000\n", "pod/job/cpu.max": "max 100000\n"}, [4]),
        (
            "4:memory:/docker/a\n3:cpu,cpuacct:/docker/a",
            {"cpu,cpuacct/cpu.cfs_quota_us": "50000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"},
            [0.5],
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
        ("", {}, []),
    ],
)
def test_a_containers_cpu_limit_is_found(tmp_path, groups, files, limits):
    write_files(tmp_path, {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{name}": files[name] for name in files})
    assert list(cpu_limits(tmp_path)) == limits

"""Run inside fresh namespaces by test_autoscaling.py: counts photos on a cluster of Ray's fake provider.

python -m tests.pipeline.autoscaling AUTOSCALER_VERSION FOLDER
"""

import json
import os
import secrets
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest import mock

import psutil
from ray.autoscaler._private.fake_multi_node.node_provider import (
    FAKE_HEAD_NODE_ID,
    FAKE_HEAD_NODE_TYPE,
    FakeMultiNodeProvider,
)

from densedet.pipeline.ray import autoscaler, cluster, pool
from densedet.storage.location import Location
from tests.driving import invoke, wait_for
from tests.pipeline.held_model import HeldModel

RAY, ADDRESS = Path(sys.executable).with_name("ray"), "127.0.0.1:6379"


def start_head(version, folder):
    """It has CPUs, which a run must not settle for. Only the provider can add GPUs, which are declared."""
    node = {"CPU": 1, "GPU": 1, "object_store_memory": 100_000_000}
    config = {
        "cluster_name": "fake",
        "max_workers": 2,
        "provider": {
            "type": "external",  # `fake_multinode` needs a file that Ray's wheel lacks
            "module": f"{FakeMultiNodeProvider.__module__}.{FakeMultiNodeProvider.__name__}",
            "use_node_id_as_ip": True,
            "disable_node_updaters": True,
            "disable_launch_config_check": True,
            "launch_multiple": True,
        },
        "head_node_type": FAKE_HEAD_NODE_TYPE,
        "available_node_types": {
            FAKE_HEAD_NODE_TYPE: {"resources": {"CPU": 1}, "node_config": {}, "max_workers": 0},
            "gpu": {"resources": node, "node_config": {}, "min_workers": 0, "max_workers": 2},
        },
        "idle_timeout_minutes": 20,
        "upscaling_speed": 1,
        "auth": {},
        "docker": {},
        "file_mounts": {},
        "cluster_synced_files": [],
    }
    commands = "initialization setup head_setup worker_setup head_start_ray worker_start_ray"
    (folder / "fake.yaml").write_text(json.dumps(config | {f"{name}_commands": [] for name in commands.split()}))
    (folder / "ray_bootstrap_config.yaml").write_text("{}")  # or the head asks cloud metadata addresses
    os.environ.update(HOME=str(folder), RAY_AUTH_TOKEN=secrets.token_hex(32))
    scaling = {"RAY_FAKE_CLUSTER": "1", "AUTOSCALER_UPDATE_INTERVAL_S": "1"}
    if version == "2":
        scaling |= {"RAY_enable_autoscaler_v2": "1", "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID}
    size = ["--num-cpus=1", "--num-gpus=0", "--object-store-memory=100000000", "--include-dashboard=false"]
    command = [RAY, "start", "--head", f"--autoscaling-config={folder / 'fake.yaml'}", "--disable-usage-stats", *size]
    subprocess.run(command, env=os.environ | scaling, check=True, stdout=sys.stderr)


def kill_every_gpu_node(version, folder, model):
    """Once both hold a photo. Later nodes are not held."""
    try:
        raylets = wait_for(lambda: len(found := model.raylets("held")) == 2 and found, seconds=600)
        for raylet in map(psutil.Process, raylets):
            for process in [raylet, *raylet.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        if version == "1":  # it goes on counting the fake provider's killed nodes
            raised = (folder / "fake.yaml").read_text().replace('workers": 2', 'workers": 3')
            (Location.of(folder) / "fake.yaml").publish(raised.encode())
    finally:
        model.release()


def main(version, folder):
    start_head(version, folder)
    seen, model = {}, HeldModel(folder / "notes")
    pool.WORK_FOR_EACH_S, autoscaler.FIRST_REPORT_S, autoscaler.ANSWER_S = 1e-6, 300, 300
    with cluster.joined(ADDRESS):
        too_large = cluster.Slot(2, 1)
        seen["grows"] = cluster.can_grow()
        seen["offers a larger node"] = autoscaler.will_supply(too_large.shape, too_large.fits_now)
        seen["nodes at first"] = len(cluster.live_nodes())
    with ThreadPoolExecutor(1) as threads, mock.patch("densedet.jobs.evaluate.open_model", return_value=model):
        killing = threads.submit(kill_every_gpu_node, version, folder, model)
        result = invoke("eval", folder / "photos", "--out", folder / "run", "--address", ADDRESS, "--json")
        print(result.stderr, file=sys.stderr, flush=True)
        if result.exit_code:
            os._exit(result.exit_code)  # without waiting for the thread
        killing.result()
    seen |= {"result": json.loads(result.stdout), "new nodes": len(model.raylets("seen") - model.raylets("held"))}
    (folder / "seen.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

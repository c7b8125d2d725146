"""Run inside fresh namespaces by test_two_nodes.py: builds a two-node cluster, uses it, and prints what happened.

python -m tests.pipeline.two_nodes SET FOLDER
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil

from tests.driving import finish, launch, wait_for

HEAD, NODE = "10.77.0.1", "10.77.0.2"
RAY = Path(sys.executable).with_name("ray")
SIZE = ["--num-gpus=0", "--object-store-memory=200000000", "--disable-usage-stats"]

# `ray start --address` refuses to join with the route probe off: lift that in this process, and pin its address.
JOIN = f"""
import ray._private.ray_constants, ray._private.services, ray.scripts.scripts
ray._private.ray_constants.ENABLE_RAY_CLUSTER = True
ray._private.services.node_ip_address_from_perspective = lambda address=None: "{NODE}"
ray.scripts.scripts.main()
"""


def shell(script):
    subprocess.run(script, shell=True, check=True, stdout=sys.stderr)


def start_head():
    shell(f"ip addr add {HEAD}/32 dev lo")  # the link goes down with the other node, and the address must outlast it
    shell(f"ip link add name near type veth peer name far && ip addr add {HEAD}/24 dev near && ip link set near up")
    shell(f"{RAY} start --head --node-ip-address={HEAD} --port=6379 --num-cpus=1 {' '.join(SIZE)}")


def start_node():
    """In namespaces of its own again: it shares no Ray files with the head, and one kill takes all of it down."""
    network = f"ip link set lo up; ip addr add {NODE}/24 dev far; ip link set far up"
    setup = f"mount -t tmpfs tmpfs $RAY_TMPDIR; read go; {network}"
    command = [
        "unshare",
        "--net",
        "--pid",
        "--fork",
        "--kill-child",
        "--mount-proc",
        "sh",
        "-c",
        f'{setup}; "$@"',
        "sh",
    ]
    join = [sys.executable, "-c", JOIN, "start", f"--address={HEAD}:6379", f"--node-ip-address={NODE}", "--num-cpus=1"]
    node = subprocess.Popen([*command, *join, *SIZE, "--block"], stdin=subprocess.PIPE, stdout=sys.stderr)
    wait_for(psutil.Process(node.pid).children)
    shell(f"ip link set far netns {node.pid}")
    node.stdin.close()
    return node


def actor_below(process, doing):
    for child in process.children(recursive=True):
        try:
            if child.cmdline()[:1] == [f"ray::Actor.{doing}"]:
                return child
        except psutil.Error:
            continue
    return None


def submit(folder, run, **options):
    return launch(
        "submit", "job.toml", "--address", "http://127.0.0.1:8265", f"--var=out={folder / run}", cwd=folder, **options
    )


def main(photos, folder):
    (folder / "ray_bootstrap_config.yaml").write_text("{}")  # or the head asks cloud metadata addresses
    os.environ.update(HOME=str(folder), RAY_AUTH_TOKEN=secrets.token_hex(32))
    os.environ["PATH"] = f"{RAY.parent}:{os.environ['PATH']}"  # a job runs the `python` on its node's path
    step = f"[[step]]\njob = 'eval'\nset = '{photos}'\nout = '${{out}}'\nmodel = 'sent.safetensors'\n"
    (folder / "job.toml").write_text(f"[vars]\nout = ''\n{step}")
    start_head()
    seen = {"wrong token": finish(submit(folder, "refused", env=os.environ | {"RAY_AUTH_TOKEN": "wrong"}), exits=2)}

    # The head's actor is held still until a node that joins late has taken a shard. That node is then killed.
    job = submit(folder, "disturbed")
    held = wait_for(lambda: actor_below(psutil.Process(1), "run"))
    held.suspend()
    node = start_node()
    wait_for(lambda: list(folder.glob("disturbed/store/detect-*/*.parquet")))
    wait_for(lambda: actor_below(psutil.Process(node.pid), "run"))
    node.kill()
    time.sleep(1)
    held.resume()
    _, seen["log"] = job.communicate(timeout=300)
    seen["exit code"] = job.returncode

    (folder / "job.toml").write_text(f"[vars]\nout = ''\n{step}merger = 'nms'\n")
    seen["other settings"] = finish(submit(folder, "disturbed"), exits=2)
    shutil.copytree(folder / "disturbed", folder / "joined")
    min(folder.glob("joined/store/detect-*/*.parquet")).unlink()
    seen["joined"] = finish(launch("eval", photos, "--out", folder / "joined", "--address", f"{HEAD}:6379"))
    print(json.dumps(seen))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))

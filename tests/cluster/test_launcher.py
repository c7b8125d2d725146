"""The launcher file, the roles and the Dockerfile together, through Ray's own launcher code and moto on loopback."""

import json
import re
from pathlib import Path
from unittest import mock

import boto3
import pytest
import yaml
from botocore.client import BaseClient
from moto.server import ThreadedMotoServer
from ray.autoscaler._private.auth_token import AUTH_TOKEN_REMOTE_PATH
from ray.autoscaler._private.aws.node_provider import AWSNodeProvider
from ray.autoscaler._private.command_runner import DockerCommandRunner
from ray.autoscaler._private.util import prepare_config, validate_config

pytestmark = pytest.mark.slow

FILES = Path(__file__).parents[2] / "cluster"
DOCKERFILE = (FILES / "Dockerfile").read_text()
IMAGE_ENV = " ".join(re.findall("^ENV (.*)", DOCKERFILE, re.MULTILINE)).split()


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """As `ray up` hands it to the head, in an account that has the roles."""
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))  # Ray saves an SSH key there
        boto3.client("cloudformation").create_stack(
            StackName="densedet",
            TemplateBody=(FILES / "aws-roles.yaml").read_text(),
            Parameters=[{"ParameterKey": "Bucket", "ParameterValue": "shelves"}],
            Capabilities=["CAPABILITY_NAMED_IAM"],
        )
        config = prepare_config(yaml.safe_load((FILES / "launcher.yaml").read_text()))
        validate_config(config := AWSNodeProvider.fillout_available_node_types_resources(config))
        yield AWSNodeProvider.bootstrap_config(config)
    server.stop()


def role_of(node_type):
    profile = node_type["node_config"]["IamInstanceProfile"]["Name"]
    return boto3.client("iam").get_instance_profile(InstanceProfileName=profile)["InstanceProfile"]["Roles"][0]


def test_gpu_nodes_are_offered_from_zero_on_a_current_machine_image_with_nothing_to_install(config):
    head, gpu = config["available_node_types"].values()
    assert (head["resources"], gpu["resources"]["GPU"], gpu["min_workers"]) == ({"CPU": 0}, 1, 0)
    assert all(each["node_config"]["ImageId"].startswith("resolve:ssm:") for each in (head, gpu))
    assert config["head_setup_commands"] == config["worker_setup_commands"] == []


def test_the_heads_role_allows_what_rays_autoscaler_does_to_a_worker(config):
    head, gpu = config["available_node_types"].values()
    with mock.patch.object(BaseClient, "_make_api_call", autospec=True, side_effect=BaseClient._make_api_call) as calls:
        provider = AWSNodeProvider(config["provider"], config["cluster_name"])
        ((node, instance),) = provider.create_node(gpu["node_config"], {}, 1).items()
        assert provider.non_terminated_nodes({}) == [node]
        provider.set_node_tags(node, {"ray-node-status": "up-to-date"})
        provider.terminate_nodes([node])

    policy = boto3.client("iam").get_role_policy(RoleName=role_of(head)["RoleName"], PolicyName="drive")
    statements = yaml.safe_load(policy["PolicyDocument"])["Statement"]  # moto gives back a Python literal
    allowed = set(re.findall(r'"ec2:(\w+)"', json.dumps([each["Action"] for each in statements])))
    assert {"RunInstances", "TerminateInstances"} < {call.args[1] for call in calls.call_args_list} <= allowed
    assert [each["Resource"] for each in statements if each["Action"] == "iam:PassRole"] == [role_of(gpu)["Arn"]]
    tags = {f"aws:ResourceTag/{tag['Key']}": tag["Value"] for tag in instance.tags}
    (ending,) = (each for each in statements if "ec2:TerminateInstances" in each["Action"])
    assert ending["Condition"]["StringEquals"].items() <= tags.items()


def test_a_workers_container_gets_the_token_in_its_users_home_and_the_gpus(config):
    def answer(command, **_):
        commands.append(command)
        answers = {"command -v": "docker", ".Config.Env": json.dumps(IMAGE_ENV), "meminfo": "MemAvailable: 999999 kB"}
        return next((text for key, text in answers.items() if key in command), "").encode()

    commands, host = [], mock.Mock(ssh_user="ubuntu", cluster_name="densedet", run=answer)
    with mock.patch("ray.autoscaler._private.command_runner.SSHCommandRunner", return_value=host):
        DockerCommandRunner(config["docker"]).run_init(
            as_head=False, file_mounts={AUTH_TOKEN_REMOTE_PATH: ""}, sync_run_yet=True
        )
    (start,) = (command for command in commands if command.startswith("docker run"))
    user = re.search(r"useradd --create-home --uid 1000 (\w+)", DOCKERFILE)[1]
    assert f":/home/{user}/.ray/auth_token " in start
    assert "--gpus all" in start
    assert "NVIDIA_VISIBLE_DEVICES=all" in IMAGE_ENV

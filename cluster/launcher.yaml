# A cluster on AWS for Ray's cluster launcher. It has GPU nodes only while a run needs them.
# Replace ACCOUNT, and follow docs/cluster.md to push the image and make the roles. Then:
#
#   ray up cluster/launcher.yaml
#   ray dashboard cluster/launcher.yaml    # forwards port 8265 over SSH
#   densedet submit workflows/count_photos.toml --address http://127.0.0.1:8265 --var photos=s3://BUCKET/photos --var out=s3://BUCKET/counts
cluster_name: densedet # aws-roles.yaml lets the head end only the nodes of a cluster with this name
max_workers: 4
idle_timeout_minutes: 5
auth_mode: token # `ray up` makes ~/.ray/auth_token if need be, and gives it to the nodes

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false # a stopped node's disk is still paid for
auth: { ssh_user: ubuntu }

docker:
  image: ACCOUNT.dkr.ecr.us-east-1.amazonaws.com/densedet:latest
  container_name: densedet
  pull_before_run: false # a later `ray up` would pull with a login that has expired
  run_options: ["--ulimit nofile=65536:65536"]
  worker_run_options: ["--gpus all"]
initialization_commands:
  - aws ecr get-login-password --region us-east-1 | docker login --username AWS --password-stdin ACCOUNT.dkr.ecr.us-east-1.amazonaws.com

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 } # the head only drives
    node_config:
      InstanceType: m6i.xlarge
      IamInstanceProfile: { Name: densedet-head }
      # It has Docker and NVIDIA's driver. Ray's default is an Ubuntu 18.04 for CUDA 11, on which torch finds no GPU.
      ImageId: &ami resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-24.04/latest/ami-id
      BlockDeviceMappings: &disk
        - { DeviceName: /dev/sda1, Ebs: { VolumeSize: 200, VolumeType: gp3 } }
  gpu:
    resources: {} # Ray looks them up by the instance type
    min_workers: 0
    max_workers: 4
    node_config:
      InstanceType: g5.2xlarge
      IamInstanceProfile: { Name: densedet-worker } # by default a worker has none, and cannot read S3
      ImageId: *ami
      BlockDeviceMappings: *disk

# The image has everything. Left out, these would be Ray's defaults, which install packages.
setup_commands: []
head_setup_commands: []
worker_setup_commands: []
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats

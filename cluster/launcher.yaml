# A GPU cluster on AWS for Ray's cluster launcher. Set the image, and give the nodes' roles access to your bucket.
#
#   mkdir -p ~/.ray && openssl rand -hex 32 > ~/.ray/auth_token
#   ray up cluster/launcher.yaml
#   ray dashboard cluster/launcher.yaml    # forwards port 8265 over SSH
#   densedet submit workflows/count_photos.toml --address http://127.0.0.1:8265 --var photos=s3://BUCKET/photos --var out=s3://BUCKET/counts
cluster_name: densedet
max_workers: 4

provider: { type: aws, region: us-east-1 }
auth: { ssh_user: ubuntu }

docker:
  image: densedet:latest
  container_name: densedet
  run_options: ["--ulimit nofile=65536:65536"]

file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token

head_node_type: head
available_node_types:
  head:
    resources: { CPU: 0 } # the head only drives
    node_config:
      InstanceType: m6i.xlarge
      BlockDeviceMappings: &disk
        - { DeviceName: /dev/sda1, Ebs: { VolumeSize: 200 } }
  gpu:
    resources: {}
    min_workers: 4
    max_workers: 4
    node_config:
      InstanceType: g5.xlarge
      BlockDeviceMappings: *disk

setup_commands: []
head_setup_commands:
  - pip install --user boto3 # for the autoscaler
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --disable-usage-stats --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats

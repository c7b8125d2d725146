# From the repository's root:  docker build -f cluster/Dockerfile -t densedet .
# PyTorch's wheels bring CUDA with them, so one image serves CPU and GPU nodes.
FROM python:3.11-slim

# KubeRay's probes call wget, and Ray's cluster launcher calls rsync.
RUN apt-get update && apt-get install -y --no-install-recommends rsync wget && rm -rf /var/lib/apt/lists/*

COPY pyproject.toml README.md /src/
COPY densedet /src/densedet
RUN pip install --no-cache-dir /src && rm -rf /src && useradd --create-home --uid 1000 densedet

USER 1000
WORKDIR /home/densedet
COPY workflows workflows
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled NVIDIA_DRIVER_CAPABILITIES=compute,utility
# Without this file, a Ray head asks cloud metadata addresses which cloud it is on.
RUN echo '{}' > ray_bootstrap_config.yaml

CMD ["densedet", "--help"]

# One workflow on a Ray cluster that lives as long as the job. Needs the KubeRay operator, 1.6 or later.
# Set the image and the bucket, and put the S3 credentials in a Secret named densedet-s3.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: densedet
spec:
  entrypoint: densedet run workflows/count_photos.toml --address auto --var photos=s3://BUCKET/photos --var out=s3://BUCKET/counts
  backoffLimit: 2 # a new attempt resumes the run
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # the head only drives
      template:
        spec:
          containers:
            - name: head
              image: densedet:latest
              envFrom:
                - secretRef: { name: densedet-s3 }
              resources:
                limits: { cpu: "4", memory: 16Gi }
    workerGroupSpecs:
      - groupName: gpus
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: densedet:latest
                envFrom:
                  - secretRef: { name: densedet-s3 }
                resources:
                  limits: { cpu: "4", memory: 16Gi, nvidia.com/gpu: "1" }

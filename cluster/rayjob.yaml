# One workflow on a Ray cluster that lives as long as the job, and adds GPU pods as it needs them.
# Needs the KubeRay operator, 1.6 or later.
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
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # the head only drives
      template:
        spec:
          restartPolicy: Never # the autoscaler replaces a pod instead
          containers:
            - name: head
              image: densedet:latest
              env:
                - { name: NVIDIA_VISIBLE_DEVICES, value: void } # or on a GPU node it would see other pods' GPUs
              envFrom:
                - secretRef: { name: densedet-s3 }
              resources:
                limits: { cpu: "4", memory: 16Gi }
    workerGroupSpecs:
      - groupName: gpus
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            tolerations:
              - { key: nvidia.com/gpu, operator: Exists, effect: NoSchedule }
            containers:
              - name: worker
                image: densedet:latest
                envFrom:
                  - secretRef: { name: densedet-s3 }
                resources:
                  limits: { cpu: "4", memory: 16Gi, nvidia.com/gpu: "1" }

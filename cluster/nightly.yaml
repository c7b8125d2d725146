# The nightly benchmark in one pod, on the embedded Ray. The volume holds the unpacked archive, the model and the runs.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: densedet-nightly
spec:
  schedule: "0 2 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      podFailurePolicy:
        rules:
          # A regression, bad input and runs that cannot be compared would end the same way again.
          - action: FailJob
            onExitCodes: { operator: In, values: [1, 2, 4] }
      template:
        spec:
          restartPolicy: Never
          securityContext: { fsGroup: 1000 }
          containers:
            - name: densedet
              image: densedet:latest
              command:
                - densedet
                - run
                - workflows/nightly_sku110k.toml
                - --var=data=/data/SKU110K_fixed
                - --var=model=/data/model.safetensors
                - --var=out=/data/nightly
              resources:
                limits: { cpu: "4", memory: 16Gi, nvidia.com/gpu: "1" }
              volumeMounts:
                - { name: data, mountPath: /data }
                - { name: shared-memory, mountPath: /dev/shm }
          volumes:
            - name: data
              persistentVolumeClaim: { claimName: densedet-data }
            - name: shared-memory
              emptyDir: { medium: Memory }

apiVersion: batch/v1
kind: Job
metadata:
  name: register
spec:
  backoffLimit: 12 # It fails until the Prefect worker has created the pool.
  ttlSecondsAfterFinished: 600 # A Job cannot be changed, so it makes way for the next apply.
  template:
    spec:
      restartPolicy: OnFailure
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: register
          image: nnscale-dask
          args: [prefect, --no-prompt, deploy, --prefect-file, deploy/prefect.yaml, --all]
          envFrom:
            - configMapRef: {name: nnscale}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - {name: tmp, emptyDir: {}}

# Flows run as processes in this pod and compute on Dask, so it needs no Kubernetes permissions.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prefect-worker
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: prefect-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: prefect-worker}
    spec:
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
        - name: prefect-worker
          image: nnscale-dask
          args:
            [prefect, worker, start, --pool, nnscale, --type, process, --limit, "2",
             --install-policy, never, --with-healthcheck]
          env:
            - {name: PREFECT_WORKER_WEBSERVER_HOST, value: 0.0.0.0}
            - {name: PREFECT_WORKER_WEBSERVER_PORT, value: "8080"}
          envFrom:
            - configMapRef: {name: nnscale}
            - secretRef: {name: nnscale-s3, optional: true}
          ports:
            - {name: health, containerPort: 8080}
          startupProbe:
            httpGet: {path: /health, port: health}
            periodSeconds: 5
            failureThreshold: 36
          livenessProbe:
            httpGet: {path: /health, port: health}
            periodSeconds: 30
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /data}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: data, persistentVolumeClaim: {claimName: nnscale-data}}

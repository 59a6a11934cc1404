apiVersion: v1
kind: Service
metadata:
  name: prefect-server
spec:
  type: ClusterIP
  selector: {app.kubernetes.io/name: prefect-server}
  ports:
    - {name: http, port: 4200, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: prefect-server
spec:
  replicas: 1
  strategy: {type: Recreate} # Two servers must not share the database.
  selector:
    matchLabels: {app.kubernetes.io/name: prefect-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: prefect-server}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false # They would add PREFECT_SERVER_* variables, among Prefect's settings.
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: prefect-server
          image: nnscale-dask
          args: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
          env:
            - {name: PREFECT_HOME, value: /var/lib/prefect}
            - {name: PREFECT_SERVER_UI_API_URL, value: /api}
            - {name: PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT, value: "false"}
            # The default lets any web page in your browser drive a forwarded port.
            - {name: PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS, value: "http://127.0.0.1:4200"}
          envFrom:
            - configMapRef: {name: nnscale}
          ports:
            - {name: http, containerPort: 4200}
          startupProbe:
            httpGet: {path: /api/health, port: http}
            periodSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /api/health, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: database, mountPath: /var/lib/prefect}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - {name: tmp, emptyDir: {}}
        - {name: database, persistentVolumeClaim: {claimName: prefect-server}}

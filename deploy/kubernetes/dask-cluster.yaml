# The operator's default commands, dask-scheduler and dask-worker, no longer exist: hence the args.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: nnscale
spec:
  scheduler:
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: nnscale
        dask.org/component: scheduler
      ports: # The operator looks these up by name.
        - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}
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
        - name: dask-scheduler
          image: nnscale-dask
          args: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --dashboard-address, "0.0.0.0:8787"]
          envFrom:
            - configMapRef: {name: nnscale}
          ports:
            - {name: tcp-comm, protocol: TCP, containerPort: 8786}
            - {name: http-dashboard, protocol: TCP, containerPort: 8787}
          # No liveness probe: a scheduler busy with a large graph is slow to answer.
          startupProbe:
            httpGet: {path: /health, port: http-dashboard}
            periodSeconds: 5
            failureThreshold: 36
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 2Gi}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - {name: tmp, emptyDir: {}}
  worker:
    replicas: 2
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
        - name: dask-worker
          image: nnscale-dask
          # The operator sets DASK_SCHEDULER_ADDRESS and DASK_WORKER_NAME, and retires workers by name.
          # 1.0 is all of the container's memory. The default would divide it by the node's cores.
          args:
            [dask, worker, --name, $(DASK_WORKER_NAME), --nworkers, "1", --nthreads, "1",
             --memory-limit, "1.0", --dashboard-address, "0.0.0.0:8788"]
          env:
            - {name: NUMBA_NUM_THREADS, value: "1"}
          envFrom:
            - configMapRef: {name: nnscale}
            - secretRef: {name: nnscale-s3, optional: true}
          ports:
            - {name: http-dashboard, protocol: TCP, containerPort: 8788}
          readinessProbe:
            httpGet: {path: /health, port: http-dashboard}
            timeoutSeconds: 10
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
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

# Inputs and stores, at /data on the Prefect worker and on every Dask worker.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: nnscale-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 20Gi}
---
# The server's SQLite database, which is not safe on a network file system.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: prefect-server
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 2Gi}

# Neither Prefect nor Dask asks who is calling, so only this namespace may connect.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: own-namespace-only
spec:
  podSelector: {}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector: {}
---
# To retire a worker, the operator tries the scheduler's HTTP port and then its own protocol.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: operator-to-scheduler
spec:
  podSelector:
    matchLabels:
      dask.org/cluster-name: nnscale
      dask.org/component: scheduler
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: dask-operator}
          podSelector:
            matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}
      ports:
        - {protocol: TCP, port: 8786}
        - {protocol: TCP, port: 8787}

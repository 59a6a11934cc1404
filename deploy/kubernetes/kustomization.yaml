# Apply with: kubectl apply -k deploy/kubernetes. See docs/containers.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: nnscale
images:
  - name: nnscale-dask
    newName: registry.example.com/nnscale-dask # Where you pushed the image.
    newTag: 0.3.0
resources:
  - namespace.yaml
  - network.yaml
  - settings.yaml
  - storage.yaml
  - dask-cluster.yaml
  - prefect-server.yaml
  - prefect-worker.yaml
  - register.yaml

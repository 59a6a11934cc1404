apiVersion: v1
kind: ConfigMap
metadata:
  name: nnscale
data:
  DO_NOT_TRACK: "1"
  PREFECT_SERVER_ANALYTICS_ENABLED: "false"
  PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
  PREFECT_API_URL: http://prefect-server:4200/api
  NNSCALE_CLUSTER: tcp://nnscale-scheduler:8786
  # Links are opened through `kubectl port-forward`.
  PREFECT_UI_URL: http://127.0.0.1:4200
  DASK_DISTRIBUTED__DASHBOARD__LINK: http://127.0.0.1:8787/status

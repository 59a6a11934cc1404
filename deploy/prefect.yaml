# Register with: prefect --no-prompt deploy --prefect-file deploy/prefect.yaml --all
# The flows come from the installed package, so nothing is pulled.
pull: []

deployments:
  - name: nnscale
    entrypoint: nnscale_flows.study:simulate
    work_pool: &pool
      name: nnscale
      job_variables:
        env:
          DO_NOT_TRACK: "1"
          PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"
  - name: nnscale
    entrypoint: nnscale_flows.curve:curve
    work_pool: *pool
  - name: nnscale
    entrypoint: nnscale_flows.queries:neighbors
    work_pool: *pool
  - name: nnscale
    entrypoint: nnscale_flows.queries:density
    work_pool: *pool
  - name: nnscale
    entrypoint: nnscale_flows.queries:predict
    work_pool: *pool

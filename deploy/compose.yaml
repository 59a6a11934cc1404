# Prefect and Dask on one machine. See docs/containers.md.
name: nnscale

x-service: &service
  image: nnscale-dask:0.3.0
  pull_policy: never # Built once, by prefect-server.
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-no-telemetry: &no-telemetry
  DO_NOT_TRACK: "1"
  PREFECT_SERVER_ANALYTICS_ENABLED: "false"
  PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"

x-prefect-client: &prefect-client
  PREFECT_API_URL: http://prefect-server:4200/api
  PREFECT_UI_URL: http://127.0.0.1:${NNSCALE_PREFECT_PORT:-4200}

# Without a value, each comes from your shell or stays unset.
x-s3: &s3
  AWS_ACCESS_KEY_ID:
  AWS_SECRET_ACCESS_KEY:
  AWS_SESSION_TOKEN:
  AWS_DEFAULT_REGION:
  AWS_ENDPOINT_URL:

x-data: &data
  user: ${NNSCALE_USER:-1000:1000}
  volumes:
    - type: bind
      source: ${NNSCALE_DATA:-../data}
      target: /data
      bind: {create_host_path: false} # Docker would create it for root alone.

x-health: &health
  interval: 10s
  timeout: 10s
  retries: 6
  start_period: 3m

services:
  prefect-server:
    <<: *service
    build: {context: .., dockerfile: deploy/Dockerfile}
    command: [prefect, server, start, --host, 0.0.0.0, --port, "4200"]
    environment:
      <<: *no-telemetry
      PREFECT_HOME: /var/lib/prefect
      PREFECT_SERVER_UI_API_URL: /api
      PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT: "false"
      # The default lets any web page in your browser drive the API.
      PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS: http://127.0.0.1:${NNSCALE_PREFECT_PORT:-4200}
    ports: ["127.0.0.1:${NNSCALE_PREFECT_PORT:-4200}:4200"]
    volumes: ["prefect:/var/lib/prefect"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:4200/api/health')"]

  prefect-worker:
    <<: [*service, *data]
    command:
      [prefect, worker, start, --pool, nnscale, --type, process, --limit, "2", --install-policy, never,
       --with-healthcheck]
    environment:
      <<: [*no-telemetry, *prefect-client, *s3]
      PREFECT_WORKER_WEBSERVER_HOST: 127.0.0.1
      PREFECT_WORKER_WEBSERVER_PORT: "8080"
      NNSCALE_CLUSTER: tcp://dask-scheduler:8786
      DASK_DISTRIBUTED__DASHBOARD__LINK: http://127.0.0.1:${NNSCALE_DASHBOARD_PORT:-8787}/status
    depends_on:
      prefect-server: {condition: service_healthy}
      dask-scheduler: {condition: service_healthy}
    healthcheck:
      <<: *health
      # The worker reports health before it has created the pool, which registration needs.
      test:
        - CMD
        - python
        - -c
        - |
          from urllib.request import urlopen
          urlopen('http://127.0.0.1:8080/health')
          urlopen('http://prefect-server:4200/api/work_pools/nnscale')

  register:
    <<: *service
    restart: "no"
    command: [prefect, --no-prompt, deploy, --prefect-file, deploy/prefect.yaml, --all]
    environment:
      <<: [*no-telemetry, *prefect-client]
    depends_on:
      prefect-worker: {condition: service_healthy}

  dask-scheduler:
    <<: *service
    command: [dask, scheduler, --host, 0.0.0.0, --port, "8786", --dashboard-address, "0.0.0.0:8787"]
    environment: *no-telemetry
    # Only the dashboard: whoever reaches port 8786 can run code.
    ports: ["127.0.0.1:${NNSCALE_DASHBOARD_PORT:-8787}:8787"]
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8787/health')"]

  dask-worker:
    <<: [*service, *data]
    # 1.0 is all of the container's memory. The default would divide it by the host's cores.
    command:
      [dask, worker, "tcp://dask-scheduler:8786", --nworkers, "1", --nthreads, "1", --memory-limit, "1.0",
       --dashboard-address, "127.0.0.1:8788"]
    environment:
      <<: [*no-telemetry, *s3]
      NUMBA_NUM_THREADS: "1"
    deploy:
      replicas: ${NNSCALE_WORKERS:-2}
      resources:
        limits: {memory: "${NNSCALE_WORKER_MEMORY:-2g}"}
    depends_on:
      dask-scheduler: {condition: service_healthy}
      # `up --wait` takes an exit for a failure, unless another service waits for it.
      register: {condition: service_completed_successfully}
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8788/health')"]

volumes:
  prefect:

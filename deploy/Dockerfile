# One image for every role, because Dask needs the same packages in every process.
# Build from the repository's root: docker build -f deploy/Dockerfile -t nnscale-dask:0.3.0 .
FROM python:3.11.14-slim-bookworm

ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1

# An isolated build would fetch an unpinned setuptools, so the locked one goes in first.
COPY deploy/requirements.txt /opt/nnscale/deploy/
RUN python -m venv /opt/venv \
    && pip install --upgrade --constraint /opt/nnscale/deploy/requirements.txt setuptools \
    && pip install --no-deps --no-build-isolation --requirement /opt/nnscale/deploy/requirements.txt

# COPY keeps the checkout's modes, which may shut other users out.
COPY . /opt/source
RUN chmod -R a+rX /opt/source \
    && pip install --no-deps --no-build-isolation /opt/source \
    && pip check \
    && cp /opt/source/deploy/prefect.yaml /opt/nnscale/deploy/ \
    && rm -r /opt/source

# Into the package's own folder, for the processor type that builds the image. Any other compiles under /tmp.
RUN HOME=/tmp/build nnscale compile && rm -r /tmp/build

RUN useradd --uid 1000 --user-group --no-create-home --home-dir /tmp nnscale \
    && install -d -o nnscale -g nnscale /data /var/lib/prefect

# Nothing calls home.
ENV DO_NOT_TRACK=1 \
    PREFECT_SERVER_ANALYTICS_ENABLED=false \
    PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY=false

# With a name and every cache under /tmp, any user id works, and so does a read-only root.
ENV USER=nnscale \
    HOME=/tmp \
    MPLCONFIGDIR=/tmp/matplotlib \
    PREFECT_HOME=/tmp/prefect \
    PREFECT_SERVER_UI_STATIC_DIRECTORY=/tmp/prefect-ui

# As in nnscale_dask/jobs/cluster.py. Dask's nanny lets these override its own default.
ENV MALLOC_TRIM_THRESHOLD_=67108864 MALLOC_MMAP_THRESHOLD_=33554432

ENV PYTHONUNBUFFERED=1
WORKDIR /opt/nnscale
# By number, or Kubernetes cannot verify runAsNonRoot.
USER 1000:1000
CMD ["nnscale", "--help"]

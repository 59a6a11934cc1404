"""The application: Prefect flows and the `nnscale` command."""

import os

# Prefect reads these when it is imported. Its temporary server would otherwise call home too.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",  # A first start builds its database.
}.items():
    os.environ.setdefault(_name, _value)

# A site's proxy cannot reach this host's loopback, where the run's own servers listen.
if any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ):
    _exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if _exempt != "*":
        _hosts = dict.fromkeys(filter(None, [*_exempt.split(","), "127.0.0.1", "localhost"]))
        os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(_hosts)

"""The application: Prefect flows and the `nnscale` command."""

import os

from .proxy import exempt_loopback

# Prefect reads these when it is imported. Its temporary server would otherwise call home too.
for _name, _value in {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": "180",  # A first start builds its database.
}.items():
    os.environ.setdefault(_name, _value)

exempt_loopback()

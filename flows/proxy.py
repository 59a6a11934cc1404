"""A site's proxy cannot reach this host's loopback, and must not be sent the passwords of the servers there."""

import os
import urllib.request
from urllib.parse import urlsplit

_LOOPBACK = ("127.0.0.1", "localhost", "::1")
_SERVER_VARIABLES = ("PREFECT_API_URL", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3")


def exempt_loopback() -> None:
    """Only variables can tell Prefect's client of an exception. Once one is set, Python no longer asks macOS
    or Windows for the system's proxy, so that moves into variables too, with its exceptions for our servers.
    """
    proxies = urllib.request.getproxies()
    exempt = proxies.pop("no", "")
    if not proxies or exempt == "*":
        return
    servers = filter(None, (urlsplit(os.environ.get(name, "")).hostname for name in _SERVER_VARIABLES))
    hosts = [*exempt.split(","), *filter(urllib.request.proxy_bypass, servers), *_LOOPBACK]
    for scheme, proxy in proxies.items():
        os.environ.setdefault(f"{scheme}_proxy", proxy)
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(dict.fromkeys(filter(None, hosts)))

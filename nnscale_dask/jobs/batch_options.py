"""The arguments of a dask-jobqueue cluster: the user's, then the site's jobqueue.yaml, then ours."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dask
from distributed.security import Security

from ..io.store.zarr_store import Store
from ..paths import is_remote, reaching
from .dashboard import LOOPBACK, gate_options
from .janitor import Janitor

_LIBRARYS_JOB_NAME = "dask-worker"
_UNQUOTABLE = re.compile(r'["\\\n\r]')  # In a directive of SLURM's.
_UNPLAIN = re.compile(r"[^\w./+@=,-]")  # In that of another batch system, which is not quoted.


def keys_on_disk(security: Security, folder: Path) -> Security:
    """The keys that `Security.temporary` made, as files for other processes."""
    cert, key = folder / "cert.pem", folder / "key.pem"
    held = security.get_tls_config_for_role("client")
    cert.write_text(held["cert"])
    key.write_text(held["key"])
    files = {"tls_ca_file": str(cert)}
    for role in ("client", "scheduler", "worker"):
        files |= {f"tls_{role}_cert": str(cert), f"tls_{role}_key": str(key)}
    return Security(require_encryption=True, **files)


def _job_name(store: Store | None) -> str:
    name = re.sub(r"[^A-Za-z0-9_.-]", "_", store.path.name) if store else "nnscale"
    return name if name[0].isalpha() else f"n{name}"  # Grid Engine wants a letter first.


def _log_folder(store: Store | None) -> Path:
    if store and not is_remote(store.path):
        return store.beside(".logs")
    return Path.home() / "nnscale-logs" / _job_name(store)


def batch_options(
    system: str,
    given: Mapping[str, Any],
    worker_variables: Mapping[str, object],
    store: Store | None,
    janitor: Janitor,
) -> tuple[dict[str, Any], Path]:
    """The arguments, and the folder of the jobs' logs. `system` is a section of jobqueue.yaml, such as slurm."""
    options, section = dict(given), given.get("config_name") or system

    def chosen(key: str) -> Any:
        return given[key] if key in given else dask.config.get(f"jobqueue.{section}.{key}", None)

    options["scheduler_options"] = {
        "dashboard_address": LOOPBACK,
        **gate_options(),
        **(chosen("scheduler_options") or {}),
    }
    quiet = ["--no-dashboard", "--dashboard-address", LOOPBACK]
    options["worker_extra_args"] = [*quiet, *(chosen("worker_extra_args") or chosen("extra") or ())]
    # These come last, as directives in a prologue count only before its first command.
    exports = [f'export {name}="${{{name}:-{value}}}"' for name, value in worker_variables.items()]
    options["job_script_prologue"] = [*(chosen("job_script_prologue") or chosen("env_extra") or ()), *exports]
    if dask.config.get(f"jobqueue.{section}.name", _LIBRARYS_JOB_NAME) == _LIBRARYS_JOB_NAME:
        options.setdefault("job_name", _job_name(store))

    # The scheduler faces a network that other users share, and would run anyone's code.
    options["security"] = given.get("security", True) or None
    if options["security"] is True:
        shared = os.path.expanduser(os.path.expandvars(chosen("shared_temp_directory") or "~"))
        with reaching(Path(shared), "write"):
            options["security"] = keys_on_disk(Security.temporary(), janitor.private_folder(shared))

    if theirs := chosen("log_directory"):
        return options, Path(theirs)
    logs = _log_folder(store)
    if (_UNQUOTABLE if system == "slurm" else _UNPLAIN).search(str(logs)):
        raise ValueError(f"A job script cannot name the folder {logs}. Set log_directory in cluster_options.")
    with reaching(logs, "write"):
        logs.mkdir(parents=True, exist_ok=True)
    if system == "slurm":  # dask-jobqueue's own directive breaks at a space, and splits the log in two.
        output = f'--output="{str(logs).replace("%", "%%")}/%j.log"'
        directives = chosen("job_extra_directives") or chosen("job_extra") or ()
        options["job_extra_directives"] = [output, *directives]
    else:
        options["log_directory"] = str(logs)
    return options, logs

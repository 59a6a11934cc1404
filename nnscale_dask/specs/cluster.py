"""Where Dask runs. None of these settings changes a result."""

import os
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_serializer, model_validator

from .base import Settings, read_toml, validated

DEFAULT_VARIABLE = "NNSCALE_CLUSTER"
_MODES = {"workers", "memory_limit", "scheduler", "cluster_class"}


class ClusterSettings(Settings):
    """A local cluster, a running scheduler, or a cluster class. If none is given, NNSCALE_CLUSTER decides."""

    workers: int | None = Field(None, ge=1, description="Start a Dask cluster of this many worker processes.")
    memory_limit: str | None = Field(None, description="Per local worker, for example 2GB.")
    scheduler: str | None = Field(None, description="The address of a running Dask scheduler.")
    tls_ca_file: str | None = Field(None, description="For a tls:// scheduler: the authority's certificate.")
    tls_cert: str | None = Field(None, description="The file of this client's certificate.")
    tls_key: str | None = Field(None, description="The file of its key, unless the certificate holds it.")
    cluster_class: str | None = Field(None, description="For example dask_jobqueue.SLURMCluster.")
    cluster_options: dict[str, Any] = Field({}, repr=False, description="The arguments of that class.")
    wait_seconds: float = Field(600, gt=0, description="Stop after this long without any worker.")
    retries: int = Field(2, ge=0, le=10, description="How often a flow resumes a stage after a fault.")
    retry_seconds: float = Field(
        10, ge=0, description="The pause before the first retry. Each next one triples."
    )

    @field_serializer("cluster_options", when_used="json")
    def _hide_values(self, options: dict[str, object]) -> dict[str, str]:
        """Prefect records the parameters of a user's own flow too, and a job script's prologue may export keys."""
        return dict.fromkeys(options, "hidden")

    @model_validator(mode="after")
    def _one_mode(self) -> Self:
        if self.cluster_class and (self.scheduler or self.memory_limit):
            raise ValueError(
                "A cluster_class takes neither scheduler nor memory_limit. Use its cluster_options."
            )
        if self.cluster_options and not self.cluster_class:
            raise ValueError("cluster_options need a cluster_class. Add one, or drop them.")
        files = [file for file in (self.tls_ca_file, self.tls_cert, self.tls_key) if file]
        if files and not (self.tls_ca_file and self.tls_cert and str(self.scheduler).startswith("tls://")):
            raise ValueError(
                "TLS needs a tls:// scheduler address, tls_ca_file and tls_cert. Give all three."
            )
        return self

    @property
    def is_given(self) -> bool:
        return any(getattr(self, key) for key in _MODES)


def load_cluster(source: str | None = None, **given: object) -> ClusterSettings:
    """`given` settings over those of `source`, a scheduler's address or a TOML file.

    Where neither names a cluster, NNSCALE_CLUSTER is the source.
    """
    given = {key: value for key, value in given.items() if value not in (None, {})}
    if not (source or given.keys() & _MODES):
        source = os.environ.get(DEFAULT_VARIABLE)
    if source and "://" not in source and not Path(source).is_file():
        raise ValueError(f"{source} is neither a cluster file nor an address such as tcp://host:8786.")
    values = {} if not source else {"scheduler": source} if "://" in source else read_toml(Path(source))
    return validated(ClusterSettings, values | given)

"""Names and shapes of every Dataset, under one name."""

from .base import *  # noqa: F403
from .fit import *  # noqa: F403
from .queries import *  # noqa: F403
from .study import *  # noqa: F403
from .table import *  # noqa: F403

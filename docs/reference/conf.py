"""Sphinx's settings for the API reference, which `make docs` builds from the docstrings."""

import inspect
from importlib import metadata

import nnscale_dask

project = "nnscale-dask"
release = metadata.version(project)
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
default_role = "code"
autodoc_typehints = "none"  # The docstrings give shapes, which say more than the aliases in the annotations.
autodoc_member_order = "bysource"
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_param = False
napoleon_use_rtype = False


def _is_left_out(app, what, name, member, skip, options):
    """Modules have their own pages, and so has what scikit-learn adds to an estimator, in its own manual."""
    home = getattr(getattr(member, "fget", member), "__module__", None) or ""
    is_ours = home.startswith(nnscale_dask.__name__) and not inspect.ismodule(member)
    return skip or not is_ours


def setup(app):
    app.connect("autodoc-skip-member", _is_left_out)

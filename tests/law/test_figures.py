import io
import re

import matplotlib as mpl
import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_pdf import PdfPages

import nnscale_dask as nn
from nnscale_dask.problems import Torus
from nnscale_dask.report.figures import save_curves

SIZES = np.array([10, 30, 100, 300, 1000, 3000])


@pytest.fixture(autouse=True)
def _closed_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def study():
    return nn.simulate(Torus(0.8), [2, 4], [10, 30, 100, 300], ["1-NN", "3-NN"], target_rse=0.1)


def saved(figure, kind):
    file = io.BytesIO()
    figure.savefig(file, format=kind)
    return file.getvalue()


def inches_wide(pdf):
    return float(re.search(rb"/MediaBox \[ 0 0 (\S+)", pdf)[1]) / 72


def test_a_fit_is_drawn_with_its_limit_and_its_law():
    ax = nn.plot_curve(nn.fit_power_law(n_samples=SIZES, error=0.1 + 0.8 * SIZES**-0.35))
    lines = {line.get_gid(): line for line in ax.lines}
    assert lines["limit"].get_ydata() == pytest.approx(0.1, rel=1e-3)
    sizes, errors = lines["forecast, 90% interval"].get_data()
    assert errors == pytest.approx(0.1 + 0.8 * sizes**-0.35, rel=1e-3)
    assert ax.get_xlim()[1] > sizes[-1] == pytest.approx(30_000)
    assert ax.get_ylim()[0] < 0.1
    assert ax.get_legend().get_texts()[0].get_text() == "curve: exponent \N{MINUS SIGN}0.35"


@pytest.mark.parametrize(("task", "is_percent"), [("classes", True), ("numbers", False)])
def test_only_rates_are_shown_as_percentages(study, task, is_percent):
    ax = nn.plot_curve(nn.fit_power_law(study, "free").assign_attrs(task=task))
    assert ax.yaxis.get_major_formatter()(0.35, 0) == ("35%" if is_percent else "0.35")


def test_figures_fit_a_column_and_have_no_type_3_fonts(study):
    before = dict(mpl.rcParams)
    file = io.BytesIO()
    save_curves(study.isel(rule=[0]), file, "pdf")
    figure = nn.plot_curve(study).figure
    for pdf in (file.getvalue(), saved(figure, "pdf")):
        assert inches_wide(pdf) <= 3.25
        assert b"/Type3" not in pdf
        assert b"/FontFile2" in pdf
    assert b"/FontType 3" not in saved(figure, "eps")
    own = pyplot.subplots()[1]
    assert b"/Type3" in saved(own.figure, "pdf")
    assert b"/Type3" not in saved(nn.plot_curve(study, own).figure, "pdf")
    assert dict(mpl.rcParams) == before


def test_pdf_pages_get_text_of_the_type_that_they_embed(study):
    def pages(save):
        file = io.BytesIO()
        with PdfPages(file, metadata={"CreationDate": None}) as pdf:
            save(pdf)
        return file.getvalue()

    figure = nn.plot_curve(study, pyplot.subplots()[1]).figure
    assert pages(lambda pdf: pdf.savefig(figure)) == pages(
        lambda pdf: type(figure).savefig(figure, pdf, format="pdf")
    )


@pytest.mark.parametrize("layout", ["own", "tight", "constrained"])
def test_the_legend_covers_nothing_and_stays_on_the_page(study, layout):
    ax = None if layout == "own" else pyplot.subplots(1, 2, figsize=(7, 2.8), layout=layout)[1][0]
    ax = nn.plot_curve(study, ax)
    ax.figure.canvas.draw()
    legend, page = ax.get_legend().get_window_extent(), ax.figure.bbox
    assert legend.y1 <= ax.xaxis.label.get_window_extent().y0
    assert page.contains(*legend.min)
    assert page.contains(*legend.max)
    assert ax.get_window_extent().height > 0.35 * page.height

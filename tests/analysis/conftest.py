import matplotlib.pyplot as plt
import pytest

from tests.analysis.results import make_result
from ubjax.analysis import report


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


@pytest.fixture
def _skip_rendering(monkeypatch):
    """Rendering takes most of a report's time."""
    monkeypatch.setattr(report, "render_figure", lambda figure, format, dpi: format.encode())


@pytest.fixture
def result():
    return make_result()

import pytest
from matplotlib.figure import Figure


@pytest.fixture
def ax():
    """Axes that are drawn at the end of the test, since Matplotlib finds many faults only then."""
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()

"""The examples in the public docstrings."""

import doctest

import pytest

import widemargin


@pytest.mark.parametrize(
    "name",
    [
        "SVC",
        "NuSVC",
        "SVR",
        "NuSVR",
        "QuantileSVR",
        "OneClassSVM",
        "LinearSVC",
        "LinearSVR",
        "l1_min_c",
        "audit",
    ],
)
def test_the_example_gives_what_it_shows(name):
    (example, *_), runner = doctest.DocTestFinder().find(getattr(widemargin, name)), doctest.DocTestRunner()
    failed, attempted = runner.run(example)
    assert attempted and not failed

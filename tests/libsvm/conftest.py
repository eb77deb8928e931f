import shutil
import subprocess
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.datasets import dump_svmlight_file

from widemargin.cli.libsvm.command import execute


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def ours(capsys):
    """Runs a command line such as "train -c 2 data" in this process."""

    def run(line, status=0):
        name, *arguments = line.split()
        module = import_module(f"widemargin.cli.libsvm.{name}")
        actual = execute(getattr(module, name), module.USAGE, arguments)
        out, err = capsys.readouterr()
        assert actual == status, err
        return SimpleNamespace(out=out, err=err)

    return run


@pytest.fixture
def theirs():
    """Runs the same kind of command line with LIBSVM's own program."""
    if not shutil.which("svm-train"):
        pytest.skip("needs LIBSVM's commands (Debian: libsvm-tools)")

    def run(line):
        result = subprocess.run(f"svm-{line}".split(), capture_output=True, text=True, check=True)
        return SimpleNamespace(out=result.stdout, err=result.stderr)

    return run


@pytest.fixture
def files():
    """Writes the files train and test, with these labels or with real targets."""

    def write(labels=None):
        random = np.random.default_rng(0)
        X = (random.normal(size=(200, 6)) * (random.random((200, 6)) < 0.8)).round(4)
        X[:120, 5] = 0  # a feature that only the test rows have
        y = np.sin(X[:, 0]) + X[:, 1] + 0.3 * random.normal(size=200)
        if labels is not None:
            y = np.take(labels, np.argsort(np.argsort(y)) * len(labels) // 200)
        dump_svmlight_file(X[:120], y[:120], "train", zero_based=False)
        dump_svmlight_file(X[120:], y[120:], "test", zero_based=False)
        return SimpleNamespace(X=X[:120], y=y[:120], test=X[120:], train_file=Path("train"))

    return write

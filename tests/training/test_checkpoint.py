"""A checkpoint never costs the fit, and a released one still resumes."""

import errno
import shutil
from pathlib import Path

import numpy as np
import pytest
from formats.model_catalogue import FOUR, TARGETS, TWO, X
from svm_truth import assert_optimal

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from widemargin.solvers.solver import Solver

RELEASED = {
    "svc": (SVC, FOUR),
    "nu_svc": (NuSVC, TWO),
    "svr": (SVR, TARGETS),
    "nu_svr": (NuSVR, TARGETS),
    "one_class": (OneClassSVM, None),
}


@pytest.mark.parametrize("name", RELEASED)
def test_a_released_checkpoint_of_a_finished_fit_leaves_nothing_to_do(name, tmp_path):
    """If this fails, mend the reader. Users have files like these, so they must never be written again."""
    machine, y = RELEASED[name]
    path = shutil.copy(Path(__file__).parent / "checkpoints" / "version-1" / f"{name}.npz", tmp_path)
    resumed, cold = machine(checkpoint=path).fit(X, y), machine().fit(X, y)
    assert np.sum(resumed.n_iter_) <= np.sum(cold.n_iter_) / 5
    np.testing.assert_allclose(resumed.dual_coef_, cold.dual_coef_, atol=1e-7)


def test_a_missing_folder_is_refused_before_solving(tmp_path, monkeypatch):
    monkeypatch.delattr(Solver, "solve")
    with pytest.raises(OSError, match="absent"):
        SVC(checkpoint=tmp_path / "absent" / "progress").fit(X, TWO)


def test_a_full_disk_warns_and_the_fit_goes_on(tmp_path, monkeypatch):
    def refuse(*arguments, **arrays):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", refuse)
    with pytest.warns(UserWarning, match="No space left"):
        model = SVC(checkpoint=tmp_path / "progress").fit(X, TWO)
    assert_optimal(model, X, TWO)
    assert not list(tmp_path.iterdir())

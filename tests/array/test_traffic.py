"""What crosses between the host and a device, and how much memory a fit takes there."""

import gc
import threading
import weakref

import numpy as np
import pytest
from devices import StrictGpu, as_cuda
from svm_truth import blobs, problem_for

from widemargin import SVC, SVCCV, audit
from widemargin.backends.array.backend import ArrayBackend
from widemargin.backends.array.cache import KernelCache
from widemargin.backends.array.stack import Stack
from widemargin.dual.problem import Problem
from widemargin.kernels import gemm
from widemargin.kernels.kernel import Kernel
from widemargin.solvers.backend import Resources, WorkCounter
from widemargin.solvers.settings import Settings


@pytest.mark.parametrize("features", [5, 100], ids=["computed", "cached"])
def test_a_round_moves_only_the_working_set_and_its_kernel(counting, features):
    X, labels = problem_for(SVC, 6000, features=features)
    signs, backend = 2.0 * labels - 1, ArrayBackend.from_host(X, counting)
    problem = Problem(np.arange(len(X)), signs, np.minimum(signs, 0), np.maximum(signs, 0), 0.0, len(X), 1.0)
    tiles = backend.kernel_operator(Kernel("rbf", 1 / features), None, Settings()).fast
    whole = backend.subproblem(tiles, problem, 0 * signs, signs, Resources(1, 1 << 24, WorkCounter()))
    assert whole.is_cached == (features == 100) and whole.count_support() == 0
    for _ in range(3):
        counting.uploads.clear(), counting.downloads.clear()
        whole.select_working_set(64, 32, False)
        chosen = whole.working_set()
        whole.update(chosen, chosen.problem.target[chosen.members] / 2)
        whole.count_support(), whole.count_free()
        candidates, kernel = counting.downloads
        assert candidates <= 3 * 100 and kernel <= 64 * 64
        assert len(counting.uploads) <= 8 and max(counting.uploads) <= 65


def test_rows_on_the_device_stay_there():
    X, y = problem_for(SVC, 1500, features=397)
    X[:, 0] += 400 * y
    with as_cuda(StrictGpu()) as device:
        with device.active():
            rows = device.upload(X)
        device.uploads.clear()
        model = SVC().fit(rows, y)
        model.predict(rows)
    assert len(model.support_) < 100
    rows_moved = sum(size // 397 for size in device.uploads + device.downloads if size % 397 == 0)
    assert rows_moved < 400  # samples for the centre, and the support vectors


def test_classes_share_launches(counting, monkeypatch):
    X, y = blobs(1200, 8)
    launches, candidates = [], Stack.candidates
    monkeypatch.setattr(
        Stack, "candidates", lambda *given: launches.append(len(given[1])) or candidates(*given)
    )
    model = SVC(device="cuda").fit(X, y)
    assert launches[0] == 28 and sum(launches) > 10 * len(launches)
    again = SVC(device="cuda", n_jobs=1).fit(X, y)
    assert np.array_equal(model.dual_coef_, again.dual_coef_)


def test_folds_and_values_of_c_share_one_kernel(counting, monkeypatch):
    X, y = problem_for(SVC, 800)
    seen, kernels = [], Stack.kernels
    monkeypatch.setattr(
        Stack, "kernels", lambda *given: seen.append((given[0].cache, len(given[1]))) or kernels(*given)
    )
    monkeypatch.setattr(SVCCV, "_refit", lambda *_: None)
    SVCCV(Cs=[0.1, 0.3, 1], gammas=[0.2], cv=4, device="cuda").fit(X, y)
    shared = [cache for cache, together in seen if together > 1]
    assert len(set(shared)) == 1 and seen[-1][0] is shared[0] and max(count for _, count in seen) == 4


@pytest.mark.parametrize(("classes", "features"), [(2, 100), (6, 4)])
def test_tiles_and_caches_fit_the_free_memory(counting, monkeypatch, classes, features):
    """The whole kernel doesn't. The lone problem fills its cache, and the pairs go a few at a time."""
    (X, y), counting.free = blobs(1600, classes, features=features, spread=features / 6), 8 << 20
    tiles, caches, values, fill = [], set(), gemm.kernel_values, KernelCache.fill

    def noting(*given):
        tiles.append((tile := values(*given)).size)
        return tile

    monkeypatch.setattr(gemm, "kernel_values", noting)
    monkeypatch.setattr(KernelCache, "fill", lambda *given: caches.add(given[0]) or fill(*given))
    model = SVC(device="cuda").fit(X, y)
    model.predict(X)
    assert (
        32 * max(tiles) <= counting.free / 4
        and max(cache.values.nbytes for cache in caches) <= counting.free / 2
    )
    assert any(cache.is_full for cache in caches) if classes == 2 else 1 < len(caches) < 15
    assert audit(model, X, y).kkt_violation <= model.tol


def test_a_fit_leaves_nothing_on_the_device(counting, monkeypatch):
    held, upload = [], counting.upload
    monkeypatch.setattr(
        counting, "upload", lambda array: held.append(weakref.ref(made := upload(array))) or made
    )
    gc.disable()  # which wouldn't know that the device is short of memory
    try:
        model = SVC(device="cuda").fit(*blobs(800, 3))
        assert held and not [array for array in held if array() is not None]
    finally:
        gc.enable()
    assert model.certificate_.status == "optimal"


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt])
def test_a_failure_in_a_round_ends_all_the_problems(counting, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(Stack, "update", fail)
    with pytest.raises(error, match="GPU cuda:0 is out of memory" if error is MemoryError else None):
        SVC(device="cuda").fit(*blobs(800, 4))
    assert "widemargin" not in [thread.name for thread in threading.enumerate()]

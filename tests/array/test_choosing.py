"""The `device` parameter and `--device`: what is refused, and what happens where there is no GPU."""

import pickle
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from devices import NumpyGpu, StrictGpu, as_cuda
from numpy.testing import assert_allclose
from scipy import sparse
from svm_truth import blobs
from typer.testing import CliRunner

import widemargin
from widemargin import SVC, SVCCV, LinearSVC
from widemargin.backends.array import devices
from widemargin.cli.main import app

X, Y = blobs(60, 3)


def pretend(monkeypatch, cupy, torch):
    """That each library finds so many GPUs."""
    runtime = SimpleNamespace(getDeviceCount=lambda: cupy, getDevice=lambda: 0)
    cuda = SimpleNamespace(
        is_available=lambda: torch > 0, device_count=lambda: torch, current_device=lambda: 1
    )
    libraries = {"cupy": SimpleNamespace(runtime=runtime), "torch": cuda}
    monkeypatch.setattr(devices, "import_module", lambda name: SimpleNamespace(cuda=libraries[name]))
    monkeypatch.setattr(devices, "_gpu", lambda *chosen: chosen)


def test_the_library_that_finds_the_gpu_is_used(monkeypatch):
    pretend(monkeypatch, cupy=2, torch=2)
    assert [devices.open_device(name) for name in ("cuda", "cuda:1")] == [("cupy", 0), ("cupy", 1)]
    pretend(monkeypatch, cupy=0, torch=2)
    assert devices.open_device("cuda") == ("torch", 1)
    with pytest.raises(ValueError, match="CuPy finds no GPU, and PyTorch finds only cuda:0 to cuda:1"):
        devices.open_device("cuda:2")


@pytest.fixture
def absent(monkeypatch):
    def import_module(name):
        raise ModuleNotFoundError(name, name=name)

    monkeypatch.setattr(devices, "import_module", import_module)


def test_nothing_falls_back_to_the_cpu(absent):
    for call in (
        lambda: SVC(device="cuda").fit(X, Y),
        lambda: SVCCV(device="cuda:1").fit(X, Y),
        lambda: SVC().fit(X, Y).set_params(device="cuda").predict(X),
    ):
        with pytest.raises(ValueError, match=r"CuPy isn't installed.*`cuda` extra"):
            call()


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "CUDA", 0, None])
def test_other_names_are_refused(name):
    with pytest.raises(ValueError, match="'device' parameter"):
        SVC(device=name).fit(X, Y)


def test_what_a_gpu_does_not_take(counting):
    for kernel, rows, cause in (
        ("rbf", sparse.csr_array(X), "only dense rows"),
        ("precomputed", X @ X.T, "only the built-in kernels"),
        (lambda left, right: left @ right.T, X, "only the built-in kernels"),
    ):
        with pytest.raises(ValueError, match=cause):
            SVC(kernel=kernel, device="cuda").fit(rows, Y)
    with pytest.raises(ValueError, match="sparse vectors"):
        SVC().fit(sparse.csr_array(X), Y).set_params(device="cuda").predict(X)


def test_an_array_is_not_moved_from_its_device():
    with as_cuda(StrictGpu()) as device, device.active():
        rows = device.upload(X)
        with pytest.raises(ValueError, match="X is on cuda:0, but device='cuda:1'"):
            SVC(device="cuda:1").fit(rows, Y)
        with pytest.raises(ValueError, match="LinearSVC runs only on the CPU"):
            LinearSVC().fit(rows, Y)


@pytest.mark.parametrize("model", [SVC(device="cuda"), SVCCV(Cs=[1], gammas=[0.1], cv=2, device="cuda")])
def test_a_model_moves_to_a_machine_without_a_gpu(model, absent, tmp_path):
    with as_cuda(NumpyGpu()):
        expected, pickled = model.fit(X, Y).decision_function(X), pickle.dumps(model)
        assert pickle.loads(pickled).device == "cuda"
    widemargin.save(model, tmp_path / "model.wm")
    with pytest.warns(UserWarning, match="now has device='cpu'"):
        unpickled = pickle.loads(pickled)
    for moved in unpickled, widemargin.load(tmp_path / "model.wm"):
        assert moved.device == getattr(moved, "best_estimator_", moved).device == "cpu"
        assert_allclose(moved.decision_function(X), expected, atol=1e-10)


def test_the_commands(absent, tmp_path, monkeypatch):
    def run(command):
        return CliRunner().invoke(app, command.split(), catch_exceptions=False)

    monkeypatch.chdir(tmp_path)
    pd.DataFrame(X).add_prefix("x").assign(kind=np.array(list("abc"))[Y]).to_csv("rows.csv", index=False)
    commands = (
        "train rows.csv -t kind -C 1,3 --gamma 0.2 --folds 2 -o m.wm",
        "predict m.wm rows.csv",
        "evaluate m.wm rows.csv",
    )
    for command in commands:
        with as_cuda(NumpyGpu()) as device:
            result = run(f"{command} --device cuda")
        assert result.exit_code == 0 and device.downloads
        if command.startswith("predict"):
            assert result.stdout == run(command).stdout
        for name, cause in ("cuda", "There is no GPU"), ("gpu", "--device takes"):
            result = run(f"{command} --device {name}")
            assert result.exit_code == 1 and cause in result.stderr

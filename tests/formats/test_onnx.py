import numpy as np
import pytest
from formats.model_catalogue import FOUR, MAKERS, TWO, X, answers, fitted
from scipy import sparse

from widemargin import SVC, save_onnx

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")


def run(model, rows, path):
    save_onnx(model, path)
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    if not isinstance(rows, dict):
        rows = {"X": rows.toarray() if sparse.issparse(rows) else np.asarray(rows)}
    return session.run(None, rows)


def assert_agrees(model, rows, path):
    for actual, expected in zip(run(model, rows, path), answers(model, rows).values(), strict=True):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9, strict=True)
        else:
            assert actual.tolist() == expected.tolist()


@pytest.mark.parametrize("name", [name for name in MAKERS if name != "table_text"])
def test_onnxruntime_gives_the_same_answers(name, tmp_path):
    assert_agrees(*fitted(name), tmp_path / "model.onnx")


@pytest.mark.parametrize("shift", [1.7e9, 1e8 * (np.arange(60) % 2)[:, None]])
def test_rows_far_from_the_origin_keep_their_digits(shift, tmp_path):
    assert_agrees(SVC(gamma=0.5).fit(X + shift, TWO), X[:1] + 0.1 + shift, tmp_path / "model.onnx")


def test_what_onnx_cannot_hold_is_refused(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="callable kernel"):
        save_onnx(SVC(kernel=lambda a, b: a @ b.T).fit(X, TWO), tmp_path / "model.onnx")
    monkeypatch.setattr("widemargin.formats.onnx.machines.MOST_NUMBERS", 100)
    with pytest.raises(ValueError, match="room for 100"):
        save_onnx(SVC().fit(X, FOUR), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())

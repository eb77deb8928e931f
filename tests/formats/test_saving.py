import io
import json
import pickle
import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pytest
from formats.model_catalogue import MAKERS, TWO, X, answers, fitted
from scipy import sparse
from sklearn import svm
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score, make_scorer

from widemargin import SVC, SVCCV, ModelFileError, audit, load, save
from widemargin.formats import archive


def assert_same(left, right):
    assert type(left) is type(right)
    if sparse.issparse(left):
        assert_same(left.toarray(), right.toarray())
    elif isinstance(left, np.ndarray):
        np.testing.assert_array_equal(left, right, strict=True)
    elif isinstance(left, np.random.RandomState):
        assert_same(left.get_state(), right.get_state())
    elif isinstance(left, dict):
        assert left.keys() == right.keys()
        for key in left:
            assert_same(left[key], right[key])
    elif isinstance(left, list | tuple):
        assert_same(dict(enumerate(left)), dict(enumerate(right)))
    elif is_dataclass(left):
        assert_same(*([getattr(side, field.name) for field in fields(side)] for side in (left, right)))
    elif hasattr(left, "fit") or hasattr(left, "get_n_splits"):
        assert_same(vars(left), vars(right))
    else:
        assert left == right


@pytest.mark.parametrize("name", MAKERS)
def test_a_model_comes_back_whole_and_predicts_identically(name, tmp_path):
    model, rows = fitted(name)
    save(model, tmp_path / "model.wm")
    loaded = load(tmp_path / "model.wm")
    assert_same(model, loaded)
    assert_same(answers(model, rows), answers(loaded, rows))


def test_a_loaded_model_can_be_audited_and_fitted_again(tmp_path):
    save(SVC(warm_start=True, checkpoint=tmp_path / "progress").fit(X, TWO), tmp_path / "model.wm")
    loaded = load(tmp_path / "model.wm")
    assert loaded.checkpoint is None
    assert audit(loaded, X, TWO).kkt_violation < 1e-3
    assert loaded.set_params(C=2).fit(X, TWO).certificate_.status == "optimal"


@pytest.mark.parametrize(
    ("make", "error", "reason"),
    [
        (lambda: SVC(), NotFittedError, "not fitted"),
        (lambda: SVC(kernel=lambda a, b: a @ b.T).fit(X, TWO), ValueError, "callable kernel"),
        (lambda: svm.SVC().fit(X, TWO), TypeError, "sklearn"),
        (
            lambda: SVCCV(Cs=[1], gammas=[1], scoring=make_scorer(accuracy_score)).fit(X, TWO),
            ValueError,
            "scoring",
        ),
    ],
)
def test_what_is_not_data_is_refused_and_the_old_file_stays(make, error, reason, tmp_path):
    (tmp_path / "model.wm").write_text("old")
    with pytest.raises(error, match=reason):
        save(make(), tmp_path / "model.wm")
    assert (tmp_path / "model.wm").read_text() == "old"


@pytest.fixture
def saved(tmp_path):
    save(fitted("svc")[0], tmp_path / "model.wm")
    return tmp_path / "model.wm"


def rewrite(path, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as source:
        members = {name: source.read(name) for name in source.namelist()}
    document = json.loads(members["model.json"])
    change(document, members)
    with zipfile.ZipFile(path, "w", compression) as target:
        for name, content in (members | {"model.json": json.dumps(document)}).items():
            target.writestr(name, content)


def as_npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda document, members: document.update(version=archive.VERSION + 1), "newer widemargin"),
        (lambda document, members: document.update(format="other"), "not a widemargin model"),
        (lambda document, members: document["estimator"].update({"class": "load"}), "no estimator"),
        (lambda document, members: document["estimator"]["attributes"].update(predict=1), "no model has"),
        (lambda document, members: document["estimator"]["attributes"].update(n_features_in_=9), "vectors"),
        (lambda document, members: members.pop("1.npy"), "damaged"),
        (lambda document, members: members.update({"1.npy": as_npy(np.array([print]))}), "plain type"),
        (lambda document, members: members.update({"1.npy": as_npy(np.ones(10**5))[:200]}), "disagrees"),
    ],
)
def test_a_changed_file_is_refused(saved, change, reason):
    rewrite(saved, change)
    with pytest.raises(ModelFileError, match=reason):
        load(saved)


def test_cut_foreign_and_oversized_files_are_refused(saved, monkeypatch):
    whole = saved.read_bytes()
    for content, reason in [
        (whole[:-30], "damaged"),
        (whole.replace(b'"gamma"', b'"gammb"'), "CRC"),
        (pickle.dumps([1]), "not a widemargin model"),
        (b"svm_type c_svc\n", "load_libsvm"),
    ]:
        saved.write_bytes(content)
        with pytest.raises(ModelFileError, match=reason):
            load(saved)
    saved.write_bytes(whole)
    rewrite(saved, lambda document, members: document.update(filler=" " * 10**7), zipfile.ZIP_DEFLATED)
    with pytest.raises(ModelFileError, match="compressed"):
        load(saved)
    monkeypatch.setattr(archive, "LARGEST_FILE", 1000)
    with pytest.raises(ModelFileError, match="too large"):
        load(saved)


RELEASED = Path(__file__).parent / "saved"


@pytest.mark.parametrize(
    "path", sorted(RELEASED.glob("*/*.wm")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_released_file_still_gives_its_answers(path):
    """If this fails, mend `load`. Users have files like these, so they must never be written again."""
    recorded = json.loads(path.with_name("answers.json").read_text(encoding="utf-8"))[path.stem]
    model = load(path)
    estimator = getattr(model, "estimator", model)
    assert set(recorded["attributes"].split()) <= vars(estimator).keys()
    for method, actual in answers(model, fitted(recorded["rows"])[1]).items():
        assert actual[::10].ravel().tolist() == pytest.approx(recorded[method], abs=1e-7)


def test_each_kind_of_model_has_a_file_of_the_current_version():
    assert {path.stem for path in (RELEASED / f"version-{archive.VERSION}").glob("*.wm")} >= set(MAKERS)

"""The forms that users' data takes, and the errors for data and parameters that are wrong."""

import math
import tracemalloc

import numpy as np
import pandas
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import svm
from sklearn.base import clone, is_regressor
from svm_truth import blobs, dense, for_every_machine, problem_for, scores

import widemargin
from widemargin import SVC, SVR, NuSVC, NuSVR

pytestmark = pytest.mark.filterwarnings("error")


def untidy(X):
    """Legal CSR: every entry is split in two, the columns run backwards, and zeros are stored."""
    count, width = X.shape
    values = np.hstack([X[:, ::-1] / 4, X[:, ::-1] * 0.75]).ravel()
    columns = np.tile(np.arange(width)[::-1], 2 * count)
    return sparse.csr_matrix((values, columns, np.arange(count + 1) * 2 * width), shape=X.shape)


def read_only(X):
    X = X.copy()
    X.setflags(write=False)
    return X


FORMS = {
    "untidy csr": untidy,
    "untidy coo": lambda X: untidy(X).tocoo(),
    "untidy csc": lambda X: untidy(X).tocsc(),
    **{name: getattr(sparse, f"{name}_array") for name in ("lil", "dok", "bsr")},
    "sparse int8": lambda X: sparse.csr_array(X.astype(np.int8)),
    "sparse float32": lambda X: sparse.csr_array(X.astype(np.float32)),
    **{
        np.dtype(kind).str: lambda X, kind=kind: X.astype(kind)
        for kind in ("f2", "f4", "i1", "i8", ">f8", "O")
    },
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "read-only": read_only,
    "lists": np.ndarray.tolist,
    "frame": pandas.DataFrame,
    "nullable frame": lambda X: pandas.DataFrame(X).convert_dtypes(),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_every_form_gives_the_float64_result_and_stays_unchanged(form, kernel):
    random = np.random.default_rng(0)
    X = random.integers(-100, 100, (60, 30)) * (random.random((60, 30)) < 0.2) * 1.0
    y, given = X[:, :9].sum(axis=1) > 0, form(X)
    stored = given.data.copy() if isinstance(given, sparse.csr_matrix) else None
    model = SVC(kernel=kernel).fit(given, y)
    assert_allclose(
        model.decision_function(given), SVC(kernel=kernel).fit(X, y).decision_function(X), atol=1e-9
    )
    assert_array_equal(dense(given), X)
    if stored is not None:
        assert_array_equal(given.data, stored)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly", "laplacian"])
@pytest.mark.parametrize("count", [100, 1000])
def test_wide_sparse_rows_are_never_made_dense(kernel, count):
    random, width = np.random.default_rng(0), 1_000_000
    places = np.arange(count).repeat(10), random.integers(0, 500, 10 * count) * 2000
    X, y = sparse.csr_array((random.random(10 * count), places), shape=(count, width)), np.arange(count) % 2
    model = SVC(kernel=kernel, gamma=0.3)
    expected = clone(model).fit(X[:, ::2000], y).decision_function(X[:, ::2000])
    tracemalloc.start()
    found = model.fit(X, y).decision_function(X)
    assert widemargin.audit(model, X, y).kkt_violation <= model.tol
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert_allclose(found, expected, atol=1e-2)


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array(["b", "a", "ab"]),
        np.array(["b", "a", "ab"], object),
        np.array([-3.0, 8.0, 2.0]),
        np.array([2**63 + 1, 2**63 + 2, 5], np.uint64),
        pandas.Series(["x", "z", "y"], dtype="category"),
        pandas.Series(["x", "z", "y"], dtype="string"),
        pandas.Series([4, 1, 9], dtype="Int64"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_labels_of_any_type_come_back(labels):
    X, numbers = blobs(30, len(labels), spread=0.1)
    y = labels.take(numbers)
    assert SVC().fit(X, y).predict(X).tolist() == y.tolist()


def test_feature_names_are_checked():
    X, y = blobs(30, 2, features=2)
    frame = pandas.DataFrame(X, columns=["a", "b"], index=np.arange(30)[::-1])
    model = SVC().fit(frame, pandas.Series(y, frame.index), pandas.Series(1.0, frame.index))
    assert model.feature_names_in_.tolist() == ["a", "b"]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[["b", "a"]])
    with pytest.warns(UserWarning, match="feature names"):
        assert_array_equal(model.predict(X), model.predict(frame))
    assert not hasattr(model.fit(X, y), "feature_names_in_")


@pytest.mark.parametrize("container", [list, tuple, np.array, pandas.Series])
@pytest.mark.parametrize("count", [12, 800])
def test_strings_with_a_callable_kernel(container, count):
    def counts(words):
        return np.array([[word.count("a"), word.count("b")] for word in words], float)

    sizes = np.random.default_rng(0).integers(0, 9, (count, 2))
    words, y = container(["a" * first + "b" * second for first, second in sizes]), sizes[:, 0] > sizes[:, 1]
    model = SVC(kernel=lambda left, right: counts(left) @ counts(right).T, tol=1e-8).fit(words, y)
    assert_allclose(scores(model, words), scores(SVC(kernel="linear").fit(sizes, y), sizes), atol=1e-6)
    assert widemargin.audit(model, words, y).kkt_violation < 1e-8


@for_every_machine
@pytest.mark.parametrize("store", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_attributes_are_scikit_learns(machine, store, classes, kernel):
    X, y = blobs(60, classes, seed=1, spread=1.5)
    if is_regressor(machine()):
        y = y + np.sin(X[:, 0])  # tied targets can leave the support vectors open to choice
    X, peer = store(X + 2), getattr(svm, machine.__name__)(kernel=kernel, tol=1e-5, max_iter=10**5)
    assert peer.get_params().keys() <= machine().get_params().keys()
    model = machine(**peer.get_params()).fit(X, y)
    peer.fit(X, y)
    assert_allclose(scores(model, X), scores(peer, X), atol=1e-2)
    names = {name for name in vars(peer) if name.endswith("_") and name[0] != "_"} | {"n_support_"}
    for name in names | ({"coef_"} if kernel == "linear" else set()):
        ours, theirs = getattr(model, name), getattr(peer, name)
        assert type(ours) is type(theirs) and np.shape(ours) == np.shape(theirs), name
        if name != "n_iter_":
            assert_allclose(dense(ours), dense(theirs), atol=1e-2, err_msg=name)


@for_every_machine
@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[0], [math.nan], [1], [2]], "NaN"),
        (sparse.csr_array([[0], [math.inf], [1], [2]]), "infinity"),
        (np.zeros((0, 2)), "0 sample"),
        (np.zeros((4, 0)), "0 feature"),
        ([0, 1, 2, 3], "2D array"),
        ([["a"], ["b"], ["c"], ["d"]], "convert string"),
        (np.array([[0], [1], [2], [1e200]]), "scale the features down"),
    ],
)
def test_bad_rows_are_named(machine, X, message):
    with pytest.raises(ValueError, match=message):
        machine().fit(X, [0, 0, 1, 1])


@pytest.mark.parametrize(
    ("machine", "y", "message"),
    [
        (SVC, [1, 1, 1, 1], "1 class"),
        (SVC, [0.5, 1, 2, 3], "continuous"),
        (SVC, [0, 1, math.nan, 1], "NaN"),
        (SVC, [0, 1, 1], "inconsistent"),
        (SVR, [0, 1, math.inf, 1], "infinity"),
        (SVR, np.zeros((4, 2)), "1d array"),
    ],
)
def test_bad_targets_are_named(machine, y, message):
    with pytest.raises(ValueError, match=message):
        machine().fit([[0], [1], [2], [3]], y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVC(C=0), "'C'"),
        (SVC(C=math.nan), "'C'"),
        (SVC(kernel="gaussian"), "'kernel'.*'rbf'"),
        (SVC(gamma=-1), "'gamma'"),
        (SVC(gamma=1, sigma=1), "not both"),
        (SVC(tol=0), "'tol'"),
        (SVC(class_weight={7: 1}), "not in y"),
        (SVC(class_weight={0: -1}), "not negative"),
        (SVC(multi_class="ovr", decision_function_shape="ovo"), "pairs"),
        (NuSVC(nu=1.5), "'nu'"),
        (SVR(epsilon=-1), "'epsilon'"),
        (NuSVR(C=math.inf), "finite C"),
    ],
    ids=repr,
)
def test_bad_parameters_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit([[0], [1], [2], [3]], [0, 0, 1, 1])


def test_a_failed_fit_leaves_the_last_model():
    X, y = problem_for(SVC, 30)
    model = SVC().fit(X, y)
    expected = model.decision_function(X)
    with pytest.raises(ValueError):
        model.fit(X[:, :2], np.zeros(30))
    assert_array_equal(model.decision_function(X), expected)


def test_the_model_does_not_share_memory_with_its_data():
    X, y = problem_for(SVC, 30)
    model, rows = SVC(C=1e-3).fit(X, y), X.copy()
    expected = clone(model).fit(rows, y).decision_function(rows)
    X[:] = 0
    assert_array_equal(model.decision_function(rows), expected)


@pytest.mark.parametrize("machine", [SVC, SVR])
@pytest.mark.parametrize("missing", [None, pandas.NA])
def test_a_missing_label_is_named(machine, missing):
    with pytest.raises(ValueError, match="missing value: row 1"):
        machine().fit(np.eye(3), np.array(["1", missing, "2"], object))


def test_a_cache_size_of_a_narrow_type_does_not_overflow():
    assert SVC(cache_size=np.int32(4096))._settings().cache_bytes == 2**32


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("dtype", "order"), [("u1", "C"), ("f4", "F"), (">f8", "C"), ("?", "C")])
def test_predict_converts_its_input_a_piece_at_a_time(kernel, dtype, order, tmp_path):
    X = np.random.default_rng(0).integers(0, 3, (100_000, 64)).astype(dtype, order)
    model = SVC(kernel=kernel, n_jobs=1).fit(X[:100], X[:100, 0] > 0)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected = model.decision_function(X.astype(float))
    np.testing.assert_allclose(model.decision_function(mapped), expected, atol=1e-12)
    assert peak_bytes(lambda: model.predict(mapped)) < 8 * X.size / 3


def test_the_first_prediction_among_many_classes_needs_a_few_times_the_model():
    X, y = blobs(1000, 200, features=12, spread=0.3)
    model = SVC(decision_function_shape="ovo").fit(X, y)
    assert peak_bytes(lambda: model.predict(X[:1])) < 12 * model.dual_coef_.nbytes
    expected = svm.SVC(decision_function_shape="ovo").fit(X, y).decision_function(X[::40])
    apart = model.decision_function(X[::40]) - expected
    assert np.ptp(apart, axis=0).max() < 6e-3 and np.abs(apart).max() < 0.02  # a bias needn't be unique

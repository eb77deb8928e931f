"""Small fitted models of every kind, and a way to compare what two of them say."""

from functools import cache

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.model_selection import RepeatedStratifiedKFold

from widemargin import SVC, SVCCV, SVR, SVRCV, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM, QuantileSVR
from widemargin.preprocessing.columns import CategoryColumn, NumberColumn, Preprocessing, Target, TextColumn
from widemargin.preprocessing.model import TableModel

# From a formula, so that no change to a random generator can move them.
X = (np.sin(np.arange(1, 241) ** 2.0).reshape(60, 4) * (np.arange(240).reshape(60, 4) % 7 > 1)).round(3)
TARGETS = np.sin(2 * X[:, 0]) + X[:, 1] + 0.3 * np.cos(np.arange(60) ** 2.0)
FOUR = np.argsort(np.argsort(TARGETS)) // 15
TWO = FOUR // 2
NAMES = np.array(["été", "b", "a a", "1"])
FRAME = pd.DataFrame(X, columns=["a", "b", "größe", "d"])
TABLE = {
    "height": np.where(X[:, 0] == 0, np.nan, 170 + 10 * X[:, 0]),
    "prediction": X[:, 1],
    "colour": np.resize(["red", "Dark blue", "NA", " RED ", "dark  blue.", "mauve", "1.50", "+01,5", ""], 60),
    "gene": np.resize(["Aa", "AA", "aa", "Na", "NA", "TRUE", "1"], 60),
}
COLUMNS = (
    NumberColumn("height", 171.0, 170.0, 10.0, marks_holes=True),
    NumberColumn("prediction"),
    CategoryColumn("colour", ("red", "Dark blue", "1.5", "")),
    CategoryColumn("gene", ("Aa", "AA", "Na", "true")),
)
INDEXED = Preprocessing(
    (NumberColumn("1", scale=2.0), NumberColumn("4")), Target("y", ("0", "1")), indexed=True
)
TEXT = Preprocessing(
    (
        NumberColumn("prediction", low=-1.0, high=1.0),
        TextColumn("colour", ("blue", "dark", "red"), (1.5, 2.0, 1.0)),
    ),
    Target("y", ("0", "1"), positive="0", scoring="f1"),
)


def _table(preprocessing, estimator, rows, y=None):
    model = TableModel(preprocessing, estimator)
    estimator.fit(model.transform(rows), y)
    return model, rows


def _fit(estimator, rows, y=None):
    return estimator.fit(rows, y), rows


MAKERS = {
    "svc": lambda: _fit(SVC(probability=True, class_weight={np.int64(1): 2}), X, TWO),
    "svc_text_labels": lambda: _fit(
        SVC(kernel="poly", coef0=1, probability=True), FRAME, pd.Series(NAMES[FOUR])
    ),
    "svc_against_rest": lambda: _fit(
        SVC(kernel="laplacian", multi_class="ovr", probability=True), X, NAMES[FOUR]
    ),
    "svc_hard": lambda: _fit(SVC(C=np.inf, sigma=0.5, random_state=np.random.RandomState(3)), X, TWO > 0),
    "svc_precomputed": lambda: _fit(SVC(kernel="precomputed", decision_function_shape="ovo"), X @ X.T, FOUR),
    "nu_svc_sparse": lambda: _fit(NuSVC(nu=0.7, break_ties=True), sparse.csr_array(X), FOUR * 1.0),
    "svr_linear": lambda: _fit(SVR(kernel="linear"), sparse.csr_matrix(X), TARGETS),
    "svc_linear_timestamps": lambda: _fit(
        SVC(kernel="linear"), X * [1, 1e10, 1, 1] + [0, 1.6e12, 0, 0], FOUR
    ),
    "svr_without_vectors": lambda: _fit(SVR(epsilon=9), X, TARGETS),
    "nu_svr": lambda: _fit(NuSVR(kernel="sigmoid", gamma=0.1), X, TARGETS),
    "quantile_svr": lambda: _fit(QuantileSVR(0.8), X, TARGETS),
    "svrcv_quantile": lambda: _fit(SVRCV(quantile=0.2, Cs=[1, 9], gammas=[0.5], cv=2), X, TARGETS),
    "linear_svc": lambda: _fit(LinearSVC(), FRAME, NAMES[FOUR]),
    "linear_svc_of_zeros": lambda: (LinearSVC("l1", C=1e-3).fit(X, TWO).sparsify(), X),
    "linear_svr": lambda: _fit(LinearSVR(fit_intercept=False), sparse.csr_array(X), TARGETS),
    "one_class": lambda: _fit(OneClassSVM(nu=0.2), X),
    "svccv": lambda: _fit(
        SVCCV(Cs=(1, 9), gammas=np.ones(1), cv=RepeatedStratifiedKFold(n_splits=2, n_repeats=1)), X, FOUR
    ),
    "svrcv": lambda: _fit(SVRCV(Cs=[1, 9], gammas=["scale"], epsilons=[0.1], cv=2), X, TARGETS),
    "table_classes": lambda: _table(
        Preprocessing(COLUMNS, Target("y", tuple(sorted(NAMES.tolist())))),
        SVC(probability=True),
        TABLE,
        NAMES[FOUR],
    ),
    "table_values": lambda: _table(Preprocessing(COLUMNS, Target("y", (), 50.0, 7.0)), SVR(), TABLE, TARGETS),
    "table_novelty": lambda: _table(Preprocessing(COLUMNS), OneClassSVM(), TABLE),
    "table_text": lambda: _table(TEXT, SVC(kernel="linear"), TABLE, TWO),
    "table_indexed": lambda: _table(INDEXED, SVC(), X, TWO),
}


@cache
def fitted(name):
    """The model and rows that it takes."""
    return MAKERS[name]()


def answers(model, rows):
    estimator = getattr(model, "estimator", model)
    methods = [name for name in ("predict", "decision_function", "predict_proba") if hasattr(estimator, name)]
    return {name: getattr(model, name)(rows) for name in methods}

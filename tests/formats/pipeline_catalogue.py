"""Small fitted pipelines that together have every part that a model file holds."""

from functools import cache

import numpy as np
import pandas as pd
from formats.model_catalogue import FOUR, NAMES, TARGETS, TWO, X
from sklearn import preprocessing as scale
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.pipeline import make_pipeline, make_union

from widemargin import SVC, SVCCV, SVR, OneClassSVM

GAPS = np.where(X == 0, np.nan, X)
PHRASES = [
    "The cat sat",
    "ÉTÉ très chaud, a b",
    "",
    "dog dog DOG and the cat",
    "x_1 42 größe",
    "cat sat down",
    "?",
]
TEXTS = np.resize(np.array(PHRASES, object), 60)
FRAME = pd.DataFrame(
    {
        "height": 170 + 10 * GAPS[:, 0],
        "scores": X[:, 1],
        "colour": np.resize(np.array(["red", "blue", np.nan, "red", "green"], object), 60),
        "size": ["S", "M", "L"] * 19 + ["XL", "XXL", "M"],
        "code": np.resize([3.0, 7.0, np.nan, 7.0], 60),
        "note": TEXTS,
        "unused": X[:, 3],
    }
)
UNSEEN = FRAME.assign(size=["tiny", "XL", "S"] * 20, code=np.resize([5.0, 7.0, np.nan], 60))


def _columns():
    filled = make_pipeline(SimpleImputer(add_indicator=True), scale.StandardScaler())
    colours = make_pipeline(SimpleImputer(strategy="most_frequent"), scale.OneHotEncoder(drop="first"))
    sizes = scale.OneHotEncoder(min_frequency=5, handle_unknown="infrequent_if_exist")
    codes = scale.OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
    )
    steps = [
        ("numbers", filled, make_column_selector("height")),
        ("colours", colours, ["colour"]),
        ("sizes", sizes, slice("size", "size")),
        ("codes", codes, [4]),
        ("words", TfidfVectorizer(sublinear_tf=True, stop_words=["the"]), "note"),
        ("left", "drop", FRAME.columns[-1:]),
    ]
    return ColumnTransformer(steps, remainder="passthrough", transformer_weights={"words": 2})


def _fit(model, rows, y=None):
    return model.fit(rows, y), rows, y


MAKERS = {
    "scaled": lambda: _fit(
        make_pipeline(scale.StandardScaler(), PCA(3, whiten=True), SVC(probability=True)), X, NAMES[FOUR]
    ),
    "target": lambda: _fit(
        TransformedTargetRegressor(
            make_pipeline(scale.RobustScaler(), "passthrough", SVR()), transformer=scale.StandardScaler()
        ),
        X,
        100 * TARGETS,
    ),
    "logarithm": lambda: _fit(
        make_pipeline(
            SimpleImputer(),
            scale.MinMaxScaler(clip=True),
            TransformedTargetRegressor(SVR(), func=np.log1p, inverse_func=np.expm1),
        ),
        GAPS,
        TARGETS + 3,
    ),
    "columns": lambda: _fit(make_pipeline(_columns(), SVC()), FRAME, TWO),
    "text": lambda: _fit(
        make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), SVC(kernel="linear")), TEXTS, FOUR
    ),
    "counts": lambda: _fit(
        make_pipeline(
            CountVectorizer(binary=True),
            TfidfTransformer(norm="l1"),
            TruncatedSVD(3, random_state=0),
            scale.Normalizer(),
            OneClassSVM(),
        ),
        TEXTS,
    ),
    "union": lambda: _fit(
        make_pipeline(
            make_union(scale.MaxAbsScaler(), scale.FunctionTransformer(np.square)),
            VarianceThreshold(0.13),
            SVCCV(Cs=[1], gammas=[1]),
        ),
        X,
        TWO,
    ),
    "curved": lambda: _fit(
        make_pipeline(
            make_union(
                make_pipeline(
                    scale.PowerTransformer(), scale.QuantileTransformer(n_quantiles=9), SimpleImputer()
                ),
                MissingIndicator(),
            ),
            scale.PolynomialFeatures(),
            SVR(),
        ).set_output(transform="pandas"),
        GAPS,
        TARGETS,
    ),
}


@cache
def fitted(name):
    """The pipeline, its training rows and its targets."""
    return MAKERS[name]()

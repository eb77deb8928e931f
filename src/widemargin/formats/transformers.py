"""The parts of scikit-learn that a model file may hold, and how each is rebuilt from its public attributes.

Private attributes change between scikit-learn's releases. So a part that needs some is first fitted on a few
made-up rows, which lets the installed release set its own, and then gets the stored public ones.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from widemargin.formats.consistency import require

_MODULES = {
    "pipeline": "Pipeline FeatureUnion",
    "compose": "ColumnTransformer TransformedTargetRegressor",
    "preprocessing": "StandardScaler MinMaxScaler MaxAbsScaler RobustScaler Normalizer PowerTransformer "
    "QuantileTransformer PolynomialFeatures FunctionTransformer OneHotEncoder OrdinalEncoder",
    "impute": "SimpleImputer MissingIndicator",
    "decomposition": "PCA TruncatedSVD",
    "feature_extraction.text": "CountVectorizer TfidfTransformer TfidfVectorizer",
    "feature_selection": "VarianceThreshold",
}
HOMES = {name: f"sklearn.{module}" for module, names in _MODULES.items() for name in names.split()}
# What a FunctionTransformer may apply. These are named in the file, and are never code from it.
FUNCTIONS = {name: getattr(np, name) for name in ("log", "log1p", "log10", "exp", "expm1", "sqrt", "square")}

Attributes = dict[str, Any]


def part_class(name: str) -> Any:
    return getattr(import_module(HOMES[name]), name)


def fitted_attributes(part: Any) -> Attributes:
    """The public attributes, and under names of our own the few facts that scikit-learn keeps private."""
    own = vars(part)
    attributes = {name: value for name, value in own.items() if name.endswith("_") and name[0] != "_"}
    private = {"scaler": "_scaler", "target_dimensions": "_training_dim", "fit_dtype": "_fit_dtype"}
    attributes |= {name: own[theirs] for name, theirs in private.items() if theirs in own}
    for name in "infrequent_categories_", "idf_":  # properties, in some classes
        if attributes and hasattr(part, name):
            attributes[name] = getattr(part, name)
    return attributes


def restore(part: Any, attributes: Attributes) -> None:
    """Make a new part the fitted one whose `fitted_attributes` these are."""
    _PREPARATIONS.get(type(part).__name__, lambda part, attributes: None)(part, attributes)
    for name, value in attributes.items():
        require(name.endswith("_") and name[0] != "_", f"attribute {name}")
        setattr(part, name, value)


def _fit_as(part: Any, data: tuple[Any, ...], **changes: Any) -> None:
    """Fit with some parameters changed for the while."""
    before = {name: getattr(part, name) for name in changes}
    vars(part).update(changes)
    part.fit(*data)
    vars(part).update(before)


def _blank_rows(attributes: Attributes) -> Any:
    return np.zeros((1, attributes["n_features_in_"]))


def _by_width(part: Any, attributes: Attributes) -> None:
    part.fit(_blank_rows(attributes))


def column_numbers(key: Any, names: list[str], width: int) -> list[int]:
    """The columns that a `ColumnTransformer` picks by names, numbers, a mask or a slice."""
    if not isinstance(key, slice):
        items = [key] if isinstance(key, str | int) else list(key)
        key = [names.index(item) if isinstance(item, str) else item for item in items]
    elif isinstance(key.start, str) or isinstance(key.stop, str):  # such a slice includes its end
        key = slice(key.start and names.index(key.start), key.stop and names.index(key.stop) + 1)
    return list(np.arange(width)[key].tolist())


def _column_transformer(part: Any, attributes: Attributes) -> None:
    names, rows = list(attributes.get("feature_names_in_", ())), _blank_rows(attributes)
    transformers = [
        (name, "passthrough", column_numbers(key, names, rows.shape[1]))
        for name, _, key in attributes["transformers_"]
        if name != "remainder"
    ]
    _fit_as(
        part,
        (rows,),
        transformers=transformers,
        n_jobs=None,
        verbose=False,
        remainder="drop" if part.remainder == "drop" else "passthrough",
    )


def _target_regressor(part: Any, attributes: Attributes) -> None:
    from sklearn.dummy import DummyRegressor

    targets = np.zeros((1,) * attributes.pop("target_dimensions"))
    plain = dict.fromkeys(("transformer", "func", "inverse_func"))
    _fit_as(part, ([[0]], targets), regressor=DummyRegressor(), check_inverse=False, **plain)


def _power_transformer(part: Any, attributes: Attributes) -> None:
    if "scaler" in attributes:  # its mean and spread can be set in no public way
        part._scaler = attributes.pop("scaler")


def _imputer(part: Any, attributes: Attributes) -> None:
    """Rows in which 1 is the missing value, in the columns that have an indicator."""
    rows = _blank_rows(attributes).repeat(2, axis=0)
    if (indicator := attributes.pop("indicator_")) is not None:
        rows[0, indicator.features_] = 1
    _fit_as(part, (rows.astype(attributes.pop("fit_dtype")),), strategy="most_frequent", missing_values=1)


def _encoder(part: Any, attributes: Attributes) -> None:
    """Rows in which each infrequent category appears once, and each of the others at least twice."""
    categories, infrequent = attributes["categories_"], attributes.pop("infrequent_categories_", None)
    height = 2 * max(map(len, categories))
    rows = np.empty((height, len(categories)), object)
    counts: dict[str, Any] = {} if infrequent is None else {"min_frequency": 2, "max_categories": None}
    for column, levels in enumerate(categories):
        rare = [] if infrequent is None or infrequent[column] is None else list(infrequent[column])
        is_rare = set(map(str, rare)).__contains__  # by text, since NaN doesn't equal itself
        common = [level for level in levels if not is_rare(str(level))]
        if not common:
            raise ValueError(
                f"all the categories of a {type(part).__name__}'s column {column} are infrequent"
            )
        rows[:, column] = (rare + common * (height // len(common) + 1))[:height]
    _fit_as(part, (rows,), categories=[list(levels) for levels in categories], **counts)


def _vectorizer(part: Any, attributes: Attributes) -> None:
    require(part.input == "content", "vectorizer's input")  # the others would open the files that rows name
    places = sorted(attributes["vocabulary_"].values())
    require(places == list(range(len(places))), "vocabulary")
    if hasattr(part, "use_idf"):
        _fit_as(part, ([""],), vocabulary=attributes["vocabulary_"], lowercase=False)


_PREPARATIONS: dict[str, Callable[[Any, Attributes], None]] = {
    "ColumnTransformer": _column_transformer,
    "TransformedTargetRegressor": _target_regressor,
    "PowerTransformer": _power_transformer,
    "PolynomialFeatures": _by_width,
    "MissingIndicator": _by_width,
    "SimpleImputer": _imputer,
    "OneHotEncoder": _encoder,
    "OrdinalEncoder": _encoder,
    "CountVectorizer": _vectorizer,
    "TfidfVectorizer": _vectorizer,
}

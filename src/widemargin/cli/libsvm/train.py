"""wm-svm-train: its options. NumPy and the solvers load only once those are known to be right."""

import math
from pathlib import Path
from typing import Any

from widemargin.cli.libsvm.command import UsageError, blaming, parse_options, run_process
from widemargin.runtime.atomic import atomic_path, refuse_overwriting

USAGE = """\
Usage: wm-svm-train [options] training_set_file [model_file]
options:
-s svm_type : 0 C-SVC (default), 1 nu-SVC, 2 one-class, 3 epsilon-SVR, 4 nu-SVR
-t kernel_type : 0 linear: u'v
                 1 polynomial: (gamma u'v + coef0)^degree
                 2 radial basis (default): exp(-gamma |u-v|^2)
                 3 sigmoid: tanh(gamma u'v + coef0)
                 4 precomputed: the file holds the kernel's values
-d degree : of the polynomial kernel (default 3)
-g gamma : the kernel's scale (default 1 / the largest feature index)
-r coef0 : the kernel's constant (default 0)
-c cost : C, for types 0, 3 and 4 (default 1; inf for a hard margin)
-n nu : for types 1, 2 and 4 (default 0.5)
-p epsilon : the tube's half-width, for type 3 (default 0.1)
-m cachesize : the kernel cache in MB (default 100)
-e epsilon : the stopping tolerance (default 0.001)
-h shrinking : 0 or 1 (default 1)
-b probability_estimates : 1 to fit probabilities too (default 0)
-wi weight : multiply the C of the class with label i by weight, for type 0
-v n : print the score of n-fold cross-validation, and write no model
-q : print nothing about the training
"""
DEFAULTS: dict[str, Any] = {
    **{"s": 0, "t": 2, "d": 3, "g": 0.0, "r": 0.0, "c": 1.0, "n": 0.5, "p": 0.1},
    **{"m": 100.0, "e": 0.001, "h": 1, "b": 0, "w": {}, "v": -(2**31), "q": False},
}


def _check(options: dict[str, Any]) -> None:
    kind, kernel = options["s"], options["t"]
    if DEFAULTS["v"] < options["v"] < 2:
        raise UsageError("n-fold cross validation: n must >= 2")
    for is_wrong, message in [
        (kind not in range(5), "unknown svm type"),
        (kernel not in range(5), "unknown kernel type"),
        (kernel in (1, 2, 3) and options["g"] < 0, "gamma < 0"),
        (kernel == 1 and options["d"] < 0, "degree of polynomial kernel < 0"),
        (options["m"] <= 0, "cache_size <= 0"),
        (options["e"] <= 0, "eps <= 0"),
        (kind in (0, 3, 4) and options["c"] <= 0, "C <= 0"),
        (kind in (1, 2, 4) and not 0 < options["n"] <= 1, "nu <= 0 or nu > 1"),
        (kind == 3 and options["p"] < 0, "p < 0"),
        (options["h"] not in (0, 1), "shrinking != 0 and shrinking != 1"),
        (options["b"] not in (0, 1), "probability != 0 and probability != 1"),
        (kind == 4 and math.isinf(options["c"]), "nu-SVR needs a finite C"),
        (not all(0 <= weight < math.inf for weight in options["w"].values()), "weight < 0 or infinite"),
        *((math.isinf(options[flag]), f"-{flag} needs a finite number") for flag in "grpe"),
    ]:
        if is_wrong:
            raise ValueError(message)


def train(arguments: list[str]) -> None:
    options, (path, *named) = parse_options(arguments, DEFAULTS, files=range(1, 3))
    _check(options)

    from widemargin.cli.libsvm.fitting import Request
    from widemargin.cli.libsvm.validation import cross_validate, fit_with_probabilities
    from widemargin.formats.libsvm_data import read_libsvm
    from widemargin.formats.libsvm_model import write_model

    with blaming("can't open input file", path):
        request = Request.of(read_libsvm(path), options)
    if options["v"] > 1:
        cross_validate(request, options["v"])
        return
    output = named[0] if named else f"{Path(path).name}.model"
    refuse_overwriting(output, path)
    with blaming("can't save model to file", output), atomic_path(output) as draft:
        write_model(fit_with_probabilities(request) if request.wants_probabilities else request.fit(), draft)


def main() -> None:
    run_process(train, USAGE)


if __name__ == "__main__":
    main()

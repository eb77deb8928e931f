"""scikit-learn's checks of the estimator contract."""

import pytest
from sklearn.utils.estimator_checks import check_estimator

from widemargin import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM, QuantileSVR

# Class weights of 1000 and 0.0001 leave the light classes unable to carry any usual ν.
INFEASIBLE_NU = {"check_class_weight_classifiers"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        *(machine() for machine in (SVC, SVR, NuSVR, OneClassSVM)),
        NuSVC(nu=0.3),  # the check of sample weights has classes of 3 and 14 rows, which allow ν ≤ 6/17
        QuantileSVR(0.6),
        SVC(probability=True),
        SVC(kernel="linear", multi_class="ovr"),
        SVC(kernel="precomputed"),
        SVR(kernel="linear"),
        SVR(kernel="precomputed"),
        LinearSVC(),
        LinearSVC(penalty="l1"),
        LinearSVR(),
    ],
    ids=repr,
)
def test_check_estimator(estimator):
    results = check_estimator(estimator, on_fail=None)
    failed = {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}
    assert len(results) > 40
    assert set(failed) <= (INFEASIBLE_NU if isinstance(estimator, NuSVC) else set()), failed

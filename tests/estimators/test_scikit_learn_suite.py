"""scikit-learn's installed tests of its SVMs, run with our estimators in the place of its own."""

import importlib.util
from types import SimpleNamespace
from unittest import mock

import pytest
from sklearn import svm

import widemargin

OURS = {name: getattr(widemargin.svm, name) for name in svm.__all__}

NEGATIVE_WEIGHTS = "a fault: it passes negative sample weights, which we refuse"
WORDING = "the wording of the warning at max_iter"
DEPRECATION = "the deprecation of probability=True, which we keep"
EXCUSED = {
    "test_svm__svr_errors": "a fault: it fits with a kernel that returns the wrong shape",
    "test_svm__bad_input": "a fault: it expects sparse rows to be refused after a dense fit",
    "test_svm__negative_sample_weights_mask_all_samples": NEGATIVE_WEIGHTS,
    "test_svm__negative_weights_svc_leave_just_one_label": NEGATIVE_WEIGHTS,
    "test_svm__negative_weights_svc_leave_two_labels": NEGATIVE_WEIGHTS,
    "test_svm__negative_weight_equal_coeffs": NEGATIVE_WEIGHTS,
    "test_svm__tweak_params": "a private detail: it edits _dual_coef_",
    "test_svm__svc_raises_error_internal_representation": "a private detail: it edits _n_support",
    "test_svm__libsvm_convergence_warnings": WORDING,
    "test_svm__linear_svm_convergence_warnings": WORDING,
    "test_sparse__timeout": WORDING,
    "test_svm__probability_raises_futurewarning": DEPRECATION,
    "test_svm__svc_nusvc_probA_probB_deprecated": DEPRECATION,
}


@pytest.fixture(autouse=True)
def excuse(request):
    if request.node.name == "test_svm__custom_kernel_not_array_input[SVR]":
        pytest.skip("it wants two routes' R² equal to the bit, which depends on the processor")
    reason = EXCUSED.get(request.node.originalname)
    if reason and "partial-mask-label-2" not in request.node.name:  # those cases have no negative weight
        request.applymarker(pytest.mark.xfail(reason=reason))


@pytest.fixture
def global_random_seed():
    return 42


def swapped_tests(name):
    """The tests of a private copy of the module, which has only ever seen our classes."""
    spec = importlib.util.find_spec(f"sklearn.svm.tests.{name}")
    module = importlib.util.module_from_spec(spec)
    with mock.patch.multiple(svm, **OURS):
        spec.loader.exec_module(module)
        module.svm = SimpleNamespace(**vars(svm))
    for test, function in vars(module).items():
        if test.startswith("test_") and callable(function):
            yield f"{name}__{test[5:]}", function


globals().update([*swapped_tests("test_svm"), *swapped_tests("test_sparse"), *swapped_tests("test_bounds")])

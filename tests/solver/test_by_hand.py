"""Cases whose solutions can be worked out on paper."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from svm_truth import coefficients

from widemargin import SVC, SVR, NuSVC, NuSVR, OneClassSVM

LINE, LABELS = np.array([[0.0], [1], [3], [4]]), [0, 0, 1, 1]
SQUARE, XOR = np.array([[-1.0, -1], [1, 1], [-1, 1], [1, -1]]), [0, 0, 1, 1]


def assert_solution(model, beta, bias, objective):
    assert_allclose(coefficients(model), beta, atol=1e-12)
    found = model.intercept_[0], model.certificate_.primal, model.certificate_.dual
    assert_allclose(found, [bias, objective, objective], atol=1e-11)
    assert model.certificate_.status == "optimal"


@pytest.mark.parametrize("C", [0.5, 1, 1e12, math.inf])
def test_the_two_nearest_points_carry_the_margin(C):
    model = SVC(kernel="linear", C=C).fit(LINE, LABELS)
    assert_solution(model, [0, -0.5, 0.5, 0], -2, 0.5)
    assert_allclose(model.coef_, [[1]])


def test_with_no_free_vector_the_bias_is_the_middle_of_its_interval():
    # All α = 0.01, so w = 0.07. Every row stays within its margin while −1 ≤ b ≤ 1 − 5w.
    model = SVC(kernel="linear", C=0.01).fit([[0], [1], [3], [5]], LABELS)
    assert_solution(model, [-0.01, -0.01, 0.01, 0.01], -0.175, 0.04 - 0.07**2 / 2)


def test_the_mean_reduction_divides_the_cost_by_the_total_weight():
    model = SVC(kernel="linear", C=0.05, reduction="mean").fit(LINE, LABELS, [1, 1.5, 1.5, 1])
    assert_allclose(coefficients(model), [-0.01, -0.015, 0.015, 0.01])


def test_the_quadratic_kernel_solves_xor():
    # K is 9 on the diagonal and 1 elsewhere, so α = ⅛ and f(x) = −x₁x₂.
    model = SVC(kernel="poly", degree=2, gamma=1, coef0=1, C=math.inf).fit(SQUARE, XOR)
    assert_solution(model, np.array([-1, -1, 1, 1]) / 8, 0, 0.25)
    assert_allclose(model.decision_function([[2, 3]]), [-6])


@pytest.mark.parametrize(
    ("settings", "value"),
    [
        ({"gamma": 0.1}, math.exp(-0.5)),
        ({"sigma": 5**0.5}, math.exp(-0.5)),
        ({"kernel": "laplacian", "gamma": 0.1}, math.exp(-0.3)),
    ],
)
def test_two_points_under_a_radial_kernel(settings, value):
    alpha = 1 / (1 - value)
    assert_solution(SVC(C=100, **settings).fit([[0, 0], [1, 2]], [0, 1]), [-alpha, alpha], 0, alpha)


@pytest.mark.parametrize("C", [10, math.inf])
def test_the_flattest_line_in_a_tube(C):
    model = SVR(kernel="linear", C=C, epsilon=0.5).fit([[0], [1], [2]], [0, 2, 4])
    assert_solution(model, [-0.75, 0, 0.75], 0.5, 1.125)


def test_a_tube_wider_than_the_targets_needs_no_vectors():
    model = SVR(epsilon=3).fit([[0], [1], [2]], [0, 1, 4])
    assert_solution(model, [0, 0, 0], 2, 0)
    assert model.predict([[7]]) == pytest.approx(2)


def test_nu_classification_is_the_soft_margin_at_its_rho():
    # Each class's α sum to 1 and go to its nearest point: w = 2, so the margin ρ is 2.
    model = NuSVC(kernel="linear", nu=0.25).fit(LINE, LABELS, [2, 2, 2, 2])
    assert model.rho_ == pytest.approx(2)
    assert_solution(model, [0, -0.5, 0.5, 0], -2, 0.5)


def test_nu_regression_finds_its_tube():
    # ‖β‖₁ = CνM = 1.5, on the two ends: w = 1.5, which leaves errors of ½ there.
    model = NuSVR(kernel="linear", C=1, nu=0.5).fit([[0], [1], [2]], [0, 2, 4])
    assert model.epsilon_ == pytest.approx(0.5)
    assert_solution(model, [-0.75, 0, 0.75], 0.5, 1.125 + 1.5 * 0.5)


def test_one_class_leans_on_the_points_nearest_the_origin():
    model = OneClassSVM(kernel="linear", nu=0.5).fit([[1], [2], [3]])
    assert_solution(model, [1, 0.5, 0], -4, -2)
    assert model.predict([[1], [2], [3]]).tolist() == [-1, 1, 1]


def test_three_classes_are_packed_as_in_libsvm():
    model = SVC(kernel="linear", C=10, decision_function_shape="ovo").fit([[4], [0], [2]], ["c", "a", "b"])
    assert model.support_.tolist() == [1, 2, 0]
    assert_allclose(model.dual_coef_, [[0.5, -0.5, -0.125], [0.125, 0.5, -0.5]])
    assert_allclose(model.coef_.ravel(), [-1, -0.5, -1])
    assert_allclose(model.decision_function([[0]]), [[1, 1, 3]])

"""Every name of `sklearn.svm`, so that `from widemargin import svm` can replace `from sklearn import svm`."""

from widemargin.estimators.classifiers import SVC, NuSVC
from widemargin.estimators.linear import LinearSVC, LinearSVR, l1_min_c
from widemargin.estimators.one_class import OneClassSVM
from widemargin.estimators.regressors import SVR, NuSVR

__all__ = ["SVC", "SVR", "LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM", "l1_min_c"]

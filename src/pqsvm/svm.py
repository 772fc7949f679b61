"""The names of `sklearn.svm`. All are also in `pqsvm` itself."""

from pqsvm.estimators.linear import LinearSVC, LinearSVR, l1_min_c
from pqsvm.estimators.one_class import OneClassSVM
from pqsvm.estimators.svc import SVC, NuSVC
from pqsvm.estimators.svr import SVR, NuSVR

__all__ = ["SVC", "SVR", "LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM", "l1_min_c"]

ESTIMATORS = (SVC, NuSVC, LinearSVC, SVR, NuSVR, LinearSVR, OneClassSVM)

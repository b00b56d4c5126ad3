"""The scikit-learn base of the classifiers.

Importing scikit-learn takes longer than training on a small file. A command hands its learners to
nobody, so there the base is a stand-in with only the methods that the package itself calls.
"""

from copy import deepcopy
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self

from tallygram.runtime import process


class _OptionsOnly:
    def get_params(self: Any, deep: bool = True) -> dict[str, Any]:
        return {spec.name: getattr(self, spec.name) for spec in fields(self)}

    def set_params(self, **options: Any) -> Self:
        vars(self).update(options)
        return self

    def __sklearn_clone__(self) -> Self:
        return type(self)(**deepcopy(self.get_params()))


if process.is_command and not TYPE_CHECKING:
    Estimator = _OptionsOnly
else:
    from sklearn.base import BaseEstimator, ClassifierMixin

    class Estimator(ClassifierMixin, BaseEstimator):
        pass

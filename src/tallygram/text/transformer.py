"""The classifiers' features as a scikit-learn transformer."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy.sparse import vstack
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from tallygram.io.conforming import conform
from tallygram.io.container import Stored
from tallygram.io.frames import blocks, roles_of, to_batch
from tallygram.io.pickling import Picklable
from tallygram.runtime.errors import InputError
from tallygram.runtime.options import check_options, lists_options, option
from tallygram.runtime.parallel import ordered_map
from tallygram.text.counts import TermCounts
from tallygram.text.featuriser import Featuriser
from tallygram.text.fit import FittedFeatures, families_for, fit_featuriser
from tallygram.text.options import ColumnOptions, NgramOptions


@lists_options
@dataclass(eq=False, repr=False, kw_only=True)
class Features(NgramOptions, ColumnOptions, Picklable, TransformerMixin, BaseEstimator):
    """Turns texts or a table into a sparse matrix with a named column for each feature.

    These are the linear classifiers' own features, as a scikit-learn transformer.

    Examples
    --------
    >>> features = tg.Features(word_ngrams=1, weighting="counts").fit(["good fun", "bad plot"])
    >>> features.transform(["Good, good plot"]).toarray().tolist()
    [[2.0, 0.0, 0.0, 1.0]]
    """

    threads: int | None = option(None, "Threads; by default the usable cores.", low=1)

    _internal = ("featuriser_",)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn which features there are, and their IDF.

        Parameters
        ----------
        X : texts or table
            Any iterable of strings, a column, a data frame or a matrix.
        y : ignored
            Accepted so that it works in a pipeline.

        Returns
        -------
        self
            The fitted transformer.

        Examples
        --------
        >>> tg.Features(word_ngrams=1).fit(["good fun", "good"]).get_feature_names_out().tolist()
        ['good', 'fun']
        """
        self._fit(X)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """`fit` and `transform` at once, reading each text once.

        Parameters
        ----------
        X : texts or table
            Any iterable of strings, a column, a data frame or a matrix.
        y : ignored
            Accepted so that it works in a pipeline.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (rows, features)
            In single precision.

        Examples
        --------
        >>> tg.Features(word_ngrams=1).fit_transform(["good fun", "bad plot"]).shape
        (2, 4)
        """
        fitted = self._fit(X)
        return (
            fitted.rows(np.arange(len(fitted.term_counts[0].batch)))
            .matrix(fitted.size)
            .sorted_indices()
        )

    def transform(self, X: Any) -> Any:
        """Each row's features. Those that `fit` did not see are left out.

        Parameters
        ----------
        X : texts or table
            Any iterable of strings, a column, a data frame or a matrix.

        Returns
        -------
        scipy.sparse.csr_matrix of shape (rows, features)
            In single precision.

        Examples
        --------
        >>> tg.Features(word_ngrams=1).fit(["good fun"]).transform(["good news"]).nnz
        1
        """
        check_is_fitted(self)
        featuriser = self.featuriser_

        def matrix(rows: Any) -> Any:
            batch = conform(to_batch(rows), featuriser.roles)
            return featuriser.rows(batch).matrix(featuriser.size).sorted_indices()

        return vstack(list(ordered_map(matrix, blocks(X, 1 << 18, 1 << 14), self.threads)), "csr")

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The name of each column of the matrix.

        Parameters
        ----------
        input_features : ignored
            Accepted so that it works in a pipeline.

        Returns
        -------
        ndarray of str
            `good`, `not good`, `not … good`, `"ood "` for characters, `author=Jay`, and so on.

        Examples
        --------
        >>> tg.Features().fit(["not good"]).get_feature_names_out().tolist()
        ['not', 'good', '<s> not', 'not good', 'good </s>']
        """
        check_is_fitted(self)
        return self.names_.copy()

    @property
    def n_features_in_(self) -> int:
        """The number of columns that it reads: of a matrix or a table, or 1 for plain texts."""
        return self.featuriser_.input_width

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _to_stored(self) -> tuple[Stored, dict[str, np.ndarray]]:
        settings, arrays = self.featuriser_.stored()
        settings["roles"] = self.featuriser_.roles.to_json()
        return Stored("features", settings, arrays), {}

    def _from_stored(self, stored: Stored, unsaved: dict[str, np.ndarray]) -> None:
        self.featuriser_ = Featuriser.restore(stored)

    def _fit(self, X: Any) -> FittedFeatures:
        check_options(self)
        batch = to_batch(X)
        if not len(batch):
            raise InputError("There are no rows to learn features from.")
        roles = roles_of(batch, self.text, self.features, self.cross)
        batch = conform(batch, roles)
        term_counts = [
            TermCounts.of(family, batch, self.threads)
            for family in families_for(batch, roles, self)
        ]
        fitted = fit_featuriser(term_counts, np.arange(len(batch)), roles, self)
        self.featuriser_ = fitted.featuriser
        self.names_ = np.array(list(fitted.names(np.arange(fitted.size)).values()), dtype=object)
        return fitted

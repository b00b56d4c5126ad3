"""A sample's rows and names as points, near each other where their texts are alike."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from tallygram.classify.embedding.frozen import FrozenEncoder
from tallygram.classify.embedding.head import Head
from tallygram.classify.few_labels.rows import Sample
from tallygram.classify.linear.fit import term_counts_of
from tallygram.runtime.parallel import ordered_map
from tallygram.text.families import Characters, Family, Words
from tallygram.text.fit import fit_featuriser
from tallygram.text.options import NgramOptions

DIMENSIONS = 256
NEIGHBOURS = 10

_MOST_NGRAMS = 1 << 15
_ROWS_FOR_MIN_COUNT = 200
_ROWS_AT_ONCE = 512


@dataclass(frozen=True, eq=False)
class Space:
    points: np.ndarray  # For each row of the sample's source. They are centred, of mean length 1.
    threads: int | None

    @cached_property
    def directions(self) -> np.ndarray:
        return unit_rows(self.points)

    def neighbour_means(self, rows: np.ndarray) -> csr_array:
        """The matrix that averages over each of these rows and its nearest ones, by cosine.

        Nearness counts both ways, so that a row also hears from those that it is nearest to.
        """
        own, count = self.directions[rows], min(NEIGHBOURS + 1, len(rows))

        def nearest(start: int) -> np.ndarray:
            cosines = own[start : start + _ROWS_AT_ONCE] @ own.T
            return np.argpartition(cosines, -count, axis=1)[:, -count:].copy()

        starts = range(0, len(rows), _ROWS_AT_ONCE)
        found = np.concatenate(list(ordered_map(nearest, starts, self.threads))).ravel()
        ends = np.arange(len(rows) + 1) * count
        links = csr_array((np.ones(len(found), np.float32), found, ends), (len(rows),) * 2)
        links = links + links.T
        return csr_array(links / links.sum(axis=1)[:, None], dtype=np.float32)


@dataclass(frozen=True, eq=False)
class EncoderSpace(Space):
    centre: np.ndarray
    axes: np.ndarray  # A text's point is `(embedding - centre) @ axes`.

    def head(self, weights: np.ndarray) -> Head:
        """The same model for embeddings. The last row of the weights is the bias."""
        matrix = (self.axes @ weights[:-1]).astype(np.float32)
        return Head(self.centre, np.ones_like(self.centre), matrix, weights[-1].astype(np.float32))


def encoder_space(encoder: FrozenEncoder, sample: Sample) -> EncoderSpace:
    """The principal components of the last layer, which was trained to put like texts together."""
    embedder, names = encoder.embedder, sample.names.positions
    vectors = encoder.embed(sample.everything).vectors
    texts = np.delete(vectors, names, axis=0)
    centre = texts.mean(axis=0)
    centred = vectors - centre
    if len(names):  # What all names share, such as being short, says nothing of any label.
        centred[names] -= centred[names].mean(axis=0)
    last = slice(embedder.size - embedder.transformer.width * len(embedder.pooling.modes), None)
    axes = np.zeros((embedder.size, min(DIMENSIONS, centred[:, last].shape[1])), np.float32)
    axes[last] = np.linalg.eigh(centred[:, last].T @ centred[:, last])[1][:, -axes.shape[1] :]
    points = centred @ axes
    length = _mean_length(np.delete(points, names, axis=0))
    points /= length
    points[names] = unit_rows(points[names])
    return EncoderSpace(points, encoder.threads, centre, axes / length)


def ngram_space(sample: Sample, seed: int, threads: int | None) -> Space:
    """Latent semantic analysis of words and character n-grams, for when there is no encoder."""
    rows = sample.everything
    families: list[Family] = [f for n in rows.roles.text for f in (Words(n, 2), Characters(n, 5))]
    options = NgramOptions(min_count=1 + (len(rows) >= _ROWS_FOR_MIN_COUNT))
    counts = term_counts_of(rows, families, threads)
    fitted = fit_featuriser(counts, rows.positions, rows.roles, options, _MOST_NGRAMS)
    points = _leading_components(fitted.rows(rows.positions).matrix(fitted.size), seed)
    return Space(unit_rows(points - points.mean(axis=0)), threads)


def _leading_components(matrix: Any, seed: int) -> np.ndarray:
    """The rows along about their leading singular vectors: a randomised SVD with one power step."""
    shape = matrix.shape[0], min(DIMENSIONS, *matrix.shape)
    sketch = np.random.default_rng(seed).standard_normal(shape, np.float32)
    basis = _orthonormal(matrix @ (matrix.T @ sketch))
    return matrix @ _orthonormal(matrix.T @ basis)


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    """A basis of the same span. For tall matrices this is several times as fast as QR."""
    variances, axes = np.linalg.eigh(columns.T.astype(np.float64) @ columns)
    kept = variances > 1e-10 * variances[-1]
    return columns @ (axes[:, kept] / np.sqrt(variances[kept])).astype(np.float32)


def _mean_length(points: np.ndarray) -> np.float32:
    return np.float32(np.linalg.norm(points, axis=1).mean() or 1)


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)

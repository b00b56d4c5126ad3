"""Maximum entropy, or logistic regression."""

import math
from collections.abc import Callable

import numpy as np

from tallygram.classify.linear.adagrad import Descent
from tallygram.classify.linear.fit import Examples, targets_of
from tallygram.classify.linear.online import IncrementalLearner, LinearFit, TrainingBlocks
from tallygram.classify.linear.scorer import class_scores
from tallygram.classify.linear.weights import Linear
from tallygram.classify.losses import cross_entropy
from tallygram.classify.options import MaxEntOptions
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note, progress
from tallygram.runtime.parallel import blas_threads

_EPOCHS_WITH_DEV = 30
_CACHED_WEIGHTS = 1 << 23  # 32 MB. Past a large cache, prediction waits on memory.
_LBFGS_ITERATIONS = 2000
_LBFGS_WEIGHTS = 1 << 23  # It keeps about 40 doubles for each.


class MaxEnt(MaxEntOptions, IncrementalLearner):
    """Minimises the rows' summed cross-entropy plus `l1 * |W| + l2 / 2 * W**2`.

    So `l2` is scikit-learn's `1 / C`. Multi-label data gets a sigmoid for each label.
    """

    name = "maxent"

    @property
    def coef_(self) -> np.ndarray:
        """Classes by features; one row for two classes, as in scikit-learn."""
        return self.linear.matrix.T

    @property
    def intercept_(self) -> np.ndarray:
        return self.linear.bias

    def bytes_per_weight(self) -> int:
        return 320 if self.solver == "lbfgs" else 8

    def most_features(self, columns: int) -> int:
        most = super().most_features(columns)
        return min(most, _LBFGS_WEIGHTS // columns) if self.solver == "lbfgs" else most

    def lean_features(self, columns: int) -> int | None:
        return _CACHED_WEIGHTS // columns

    def learn(self, course: TrainingBlocks) -> LinearFit:
        if self.solver == "lbfgs":
            watch = _DevWatch(course, 5 * self.patience)  # Its loss falls less steadily.
            return watch.result(self._optimum(course, watch.should_stop), None)
        watch = _DevWatch(course, self.patience)
        descent = Descent(course.featuriser.size, course.columns, course.multilabel)
        epochs = self.epochs or max(
            _epochs_for(course.entries), _EPOCHS_WITH_DEV * bool(course.dev)
        )
        random = np.random.default_rng(self.seed)
        with progress("Training", epochs * course.rows) as advance:
            for epoch in range(epochs):
                rate = self.learning_rate * (1 - epoch / epochs)
                for block in course.blocks(random):
                    descent.visit(block, random.permutation(len(block.weights)), rate)
                    advance(len(block.weights))
                descent.penalise(rate, self.l1, self.l2)
                if watch.should_stop(lambda: descent.model):
                    break
        return watch.result(descent.model, descent)

    def resume(
        self, course: TrainingBlocks, memory: Descent | None, moved: np.ndarray
    ) -> LinearFit:
        if memory is None:
            raise InputError("The lbfgs solver needs all the rows at once: use fit.")
        descent = memory.grown(course.featuriser.size, moved)
        random = np.random.default_rng([self.seed, course.rows])
        for block in course.blocks(random):
            rows = len(block.weights)
            descent.visit(block, random.permutation(rows), self.learning_rate)
            descent.penalise(self.learning_rate * rows / course.rows, self.l1, self.l2)
        return LinearFit(descent.model, descent)

    def _memory_from(self, arrays: dict[str, np.ndarray]) -> Descent | None:
        if "squared_gradients" not in arrays:
            return None
        descent = Descent(0, len(self.linear.bias), self.decision_.multilabel)
        descent.model = Linear(self.linear.weights, self.linear.bias)
        descent.squares = arrays["squared_gradients"]
        return descent

    def _optimum(
        self, course: TrainingBlocks, should_stop: Callable[[Callable[[], Linear]], bool]
    ) -> Linear:
        """L-BFGS. Under L1 a weight is the difference of two parts, each bounded below by 0."""
        from scipy.optimize import Bounds, minimize

        features, columns = course.featuriser.size, course.columns
        size, parts, random = features * columns, 1 + bool(self.l1), np.random.default_rng(0)

        def unpacked(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            weights = point[:size] - point[size : 2 * size] if self.l1 else point[:size]
            return weights.reshape(features, columns), point[-columns:]

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            weights, bias = unpacked(point)
            loss = self.l2 / 2 * np.vdot(weights, weights) + self.l1 * point[:-columns].sum()
            slope, bias_slope = self.l2 * weights, np.zeros(columns)
            for block in course.blocks(random):
                matrix = block.rows.matrix(features)
                losses, errors = _losses(matrix @ weights + bias, block, course.multilabel)
                loss, errors = loss + losses @ block.weights, errors * block.weights[:, None]
                slope, bias_slope = slope + matrix.T @ errors, bias_slope + errors.sum(axis=0)
            slopes = [self.l1 + slope.ravel(), self.l1 - slope.ravel()][:parts]
            return loss / course.rows, np.concatenate([*slopes, bias_slope]) / course.rows

        def check(point: np.ndarray) -> None:
            advance(1)
            if should_stop(lambda: Linear.of(*unpacked(point))):
                raise StopIteration

        start = np.zeros(parts * size + columns)
        bounds = Bounds(np.r_[start[:-columns], [-np.inf] * columns]) if self.l1 else None
        options = {"maxiter": self.epochs or _LBFGS_ITERATIONS, "gtol": 1e-8, "ftol": 1e-13}
        # BLAS sums differ between thread counts.
        with blas_threads(1), progress("Optimising") as advance:
            found = minimize(
                objective,
                start,
                jac=True,
                method="L-BFGS-B",
                bounds=bounds,
                callback=check,
                options=options,
            )
        if found.status == 1:
            note(
                f"L-BFGS stopped after {found.nit} iterations, short of the optimum. Raise epochs."
            )
        return Linear.of(*unpacked(found.x))


def _epochs_for(entries: int) -> int:
    """Small data needs more passes to move the weights as far."""
    return int(np.clip(round(6 * (250_000 / max(entries, 1)) ** 0.15), 3, 30))


def _losses(
    scores: np.ndarray, examples: Examples, multilabel: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's cross-entropy, and its derivative by each score."""
    return cross_entropy(scores, targets_of(examples.labels, scores.shape[1]).toarray(), multilabel)


class _DevWatch:
    """Early stopping: keeps the weights with the least loss on the dev rows, if there are any."""

    def __init__(self, course: TrainingBlocks, patience: int) -> None:
        self._course, self._patience = course, patience
        self._losses: list[float] = []
        self._accuracies: list[float] = []
        self._best: Linear | None = None

    def should_stop(self, current: Callable[[], Linear]) -> bool:
        if (dev := self._course.dev) is None:
            return False
        model = current()
        scores = model.scores(dev.rows).astype(np.float64)
        loss = float(
            np.average(_losses(scores, dev, self._course.multilabel)[0], weights=dev.weights)
        )
        if loss < min(self._losses, default=math.inf):
            self._best = Linear.of(model.matrix, model.bias)
        self._losses.append(loss)
        right = dev.labels[np.arange(len(scores)), class_scores(scores).argmax(axis=1)]
        self._accuracies.append(float(right.mean()))
        return len(self._losses) - 1 - int(np.argmin(self._losses)) >= self._patience

    def result(self, last: Linear, descent: Descent | None) -> LinearFit:
        if self._best is None:
            return LinearFit(last, descent)
        if descent is not None:
            descent.model = self._best
        curves = {"dev_loss": self._losses, "dev_accuracy": self._accuracies}
        summary = {"curves": curves, "best_epoch": 1 + int(np.argmin(self._losses))}
        return LinearFit(self._best, descent, summary)

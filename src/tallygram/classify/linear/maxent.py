"""Maximum entropy, or logistic regression.

The gradient of a row's loss by its scores is `softmax(scores) - targets`, and by the weights it is
that times the row's features. `losses.cross_entropy` gives it plainly, for L-BFGS; `adagrad.py` has
it in the kernel of the fast solver.
"""

from collections.abc import Callable

import numpy as np

from tallygram.classify.early_stopping import EarlyStopping
from tallygram.classify.linear.adagrad import Adagrad
from tallygram.classify.linear.fit import Examples, targets_of
from tallygram.classify.linear.online import IncrementalLearner, LinearFit, TrainingBlocks
from tallygram.classify.linear.scorer import class_scores
from tallygram.classify.linear.weights import Linear
from tallygram.classify.losses import cross_entropy
from tallygram.classify.options import MaxEntOptions
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import note, progress
from tallygram.runtime.options import lists_options
from tallygram.runtime.parallel import blas_threads

_EPOCHS_WITH_DEV = 30
_CACHED_WEIGHTS = 1 << 23  # 32 MB. Past a large cache, prediction waits on memory.
_LBFGS_ITERATIONS = 2000
_LBFGS_WEIGHTS = 1 << 23  # It keeps about 40 doubles for each.


@lists_options
class MaxEnt(MaxEntOptions, IncrementalLearner):
    """Maximum entropy, or logistic regression: the fastest accurate model.

    It minimises the rows' summed cross-entropy plus `l1 * |W| + l2 / 2 * W**2`, so `l2` is
    scikit-learn's `1 / C`. Multi-label data gets a sigmoid for each label.

    Examples
    --------
    >>> model = tg.MaxEnt().fit(["good film", "bad film"], ["yes", "no"])
    >>> model.predict(["so good"]).tolist()
    ['yes']
    """

    name = "maxent"

    @property
    def coef_(self) -> np.ndarray:
        """Classes by features; one row for two classes, as in scikit-learn."""
        return self.linear.matrix.T

    @property
    def intercept_(self) -> np.ndarray:
        """The bias of each row of `coef_`."""
        return self.linear.bias

    def bytes_per_weight(self) -> int:
        return 320 if self.solver == "lbfgs" else 8

    def most_features(self, columns: int) -> int:
        most = super().most_features(columns)
        return min(most, _LBFGS_WEIGHTS // columns) if self.solver == "lbfgs" else most

    def soft_feature_limit(self, columns: int) -> int | None:
        return _CACHED_WEIGHTS // columns

    def learn(self, training: TrainingBlocks) -> LinearFit:
        if self.solver == "lbfgs":
            watch = _DevLoss(training, 5 * self.patience)  # Its loss falls less steadily.
            return watch.result(self._optimum(training, watch.should_stop), None)
        watch = _DevLoss(training, self.patience)
        adagrad = Adagrad(training.featuriser.size, training.columns, training.multilabel)
        epochs = self.epochs or max(
            _epochs_for(training.entries), _EPOCHS_WITH_DEV * bool(training.dev)
        )
        random = np.random.default_rng(self.seed)
        with progress("Training", epochs * training.rows) as advance:
            for epoch in range(epochs):
                rate = self.learning_rate * (1 - epoch / epochs)
                for block in training.blocks(random):
                    adagrad.visit(block, random.permutation(len(block.weights)), rate)
                    advance(len(block.weights))
                adagrad.penalise(rate, self.l1, self.l2)
                if watch.should_stop(lambda: adagrad.model):
                    break
        return watch.result(adagrad.model, adagrad)

    def resume(
        self, training: TrainingBlocks, checkpoint: Adagrad | None, moved: np.ndarray
    ) -> LinearFit:
        if checkpoint is None:
            raise InputError("The lbfgs solver needs all the rows at once: use fit.")
        adagrad = checkpoint.grown(training.featuriser.size, moved)
        random = np.random.default_rng([self.seed, training.rows])
        for block in training.blocks(random):
            rows = len(block.weights)
            adagrad.visit(block, random.permutation(rows), self.learning_rate)
            adagrad.penalise(self.learning_rate * rows / training.rows, self.l1, self.l2)
        return LinearFit(adagrad.model, adagrad)

    def _checkpoint_from(self, arrays: dict[str, np.ndarray]) -> Adagrad | None:
        if "squared_gradients" not in arrays:
            return None
        adagrad = Adagrad(0, len(self.linear.bias), self.decision_.multilabel)
        adagrad.model = Linear(self.linear.weights, self.linear.bias)
        adagrad.squares = arrays["squared_gradients"]
        return adagrad

    def _optimum(
        self, training: TrainingBlocks, should_stop: Callable[[Callable[[], Linear]], bool]
    ) -> Linear:
        """L-BFGS. Under L1 a weight is the difference of two parts, each bounded below by 0."""
        from scipy.optimize import Bounds, minimize

        features, columns = training.featuriser.size, training.columns
        size, parts, random = features * columns, 1 + bool(self.l1), np.random.default_rng(0)

        def unpacked(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            weights = point[:size] - point[size : 2 * size] if self.l1 else point[:size]
            return weights.reshape(features, columns), point[-columns:]

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            weights, bias = unpacked(point)
            loss = self.l2 / 2 * np.vdot(weights, weights) + self.l1 * point[:-columns].sum()
            gradient, bias_gradient = self.l2 * weights, np.zeros(columns)
            for block in training.blocks(random):
                matrix = block.rows.matrix(features)
                losses, errors = _losses(matrix @ weights + bias, block, training.multilabel)
                loss, errors = loss + losses @ block.weights, errors * block.weights[:, None]
                gradient, bias_gradient = (
                    gradient + matrix.T @ errors,
                    bias_gradient + errors.sum(axis=0),
                )
            gradients = [self.l1 + gradient.ravel(), self.l1 - gradient.ravel()][:parts]
            return loss / training.rows, np.concatenate([*gradients, bias_gradient]) / training.rows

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
    """Each row's cross-entropy, and its gradient by each score."""
    return cross_entropy(scores, targets_of(examples.labels, scores.shape[1]).toarray(), multilabel)


class _DevLoss:
    """Keeps the weights with the least loss on the dev rows, if there are any."""

    def __init__(self, training: TrainingBlocks, patience: int) -> None:
        self._training, self._stopping = training, EarlyStopping(patience)
        self._best: Linear | None = None

    def should_stop(self, current: Callable[[], Linear]) -> bool:
        if (dev := self._training.dev) is None:
            return False
        model = current()
        scores = model.scores(dev.rows).astype(np.float64)
        loss = np.average(_losses(scores, dev, self._training.multilabel)[0], weights=dev.weights)
        right = dev.labels[np.arange(len(scores)), class_scores(scores).argmax(axis=1)]
        if self._stopping.record(dev_loss=float(loss), dev_accuracy=float(right.mean())):
            self._best = Linear.of(model.matrix, model.bias)
        return self._stopping.should_stop

    def result(self, last: Linear, adagrad: Adagrad | None) -> LinearFit:
        if self._best is None:
            return LinearFit(last, adagrad)
        if adagrad is not None:
            adagrad.model = self._best
        return LinearFit(self._best, adagrad, self._stopping.summary())

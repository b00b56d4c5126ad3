"""When to stop training, and which epoch to keep."""

import math
from dataclasses import dataclass, field
from typing import Any

# A smaller fall in loss is no gain, or training could go on for ever: as an amount, when it breaks
# a tie in accuracy, and as a share of the least loss so far.
_LEAST_FALL, _LEAST_SHARE = 1e-4, 1e-3


@dataclass
class EarlyStopping:
    """Follows the dev rows' loss and accuracy, and stops after `patience` epochs without a gain.

    The best epoch has the least loss or, with `by_accuracy`, the best accuracy and then the least
    loss. A network's dev loss often rises while its accuracy still improves.
    """

    patience: int  # 0 never stops.
    by_accuracy: bool = False
    curves: dict[str, list[float]] = field(default_factory=dict)
    epochs: int = 0
    best_epoch: int = 0
    _last_gain: int = 0
    _best_loss: float = math.inf
    _best_accuracy: float = -math.inf
    _least_loss: float = math.inf

    def record(self, **figures: float) -> bool:
        """Add an epoch's figures, and say whether it is the best so far.

        Without `dev_loss` and `dev_accuracy` among them, the latest epoch is always the best.
        """
        self.epochs += 1
        for name, value in figures.items():
            self.curves.setdefault(name, []).append(round(value, 6))
        is_best = True
        if "dev_loss" in figures:
            loss, accuracy = figures["dev_loss"], figures["dev_accuracy"]
            if is_best := self._is_best(loss, accuracy):
                self._best_loss, self._best_accuracy = loss, accuracy
            if loss < self._least_loss * (1 - _LEAST_SHARE):
                self._last_gain = self.epochs
            self._least_loss = min(self._least_loss, loss)
        if is_best:
            self.best_epoch = self._last_gain = self.epochs
        return is_best

    def _is_best(self, loss: float, accuracy: float) -> bool:
        if not self.by_accuracy:
            return loss < self._best_loss
        if accuracy == self._best_accuracy:
            return loss < self._best_loss - _LEAST_FALL
        return accuracy > self._best_accuracy

    @property
    def should_stop(self) -> bool:
        return 0 < self.patience <= self.epochs - self._last_gain

    def summary(self) -> dict[str, Any]:
        return {"curves": self.curves, "best_epoch": self.best_epoch}

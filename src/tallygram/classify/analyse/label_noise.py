"""How likely each label is to be wrong, from held-out probabilities.

A label is taken to be right, or else with some unknown rate to be drawn at random from the other
labels. A model that learned from such labels is too unsure, so its sharpness is fitted too.
"""

import numpy as np

SHARPNESSES = np.array([0.75, 1.0, 1.25, 1.5, 2.0, 3.0, 5.0])
_RATES = np.geomspace(1e-4, 0.4, 60)


def own_probabilities(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Rows by `SHARPNESSES`: that of the row's label, once all are raised to that power."""
    relative = (probabilities / probabilities.max(axis=1, keepdims=True)).astype(np.float32)
    powers = (relative**sharpness for sharpness in SHARPNESSES.tolist())
    return np.stack([own[np.arange(len(labels)), labels] / own.sum(axis=1) for own in powers], 1)


def wrong_label_chances(own: np.ndarray, classes: int) -> np.ndarray:
    """For each row of `own_probabilities`, averaged over the likely sharpnesses and rates."""
    own = own.astype(np.float64).clip(1e-12)
    by_mistake = (1 - own) / (classes - 1)
    fits = np.array([np.log(own + rate * (by_mistake - own)).sum(axis=0) for rate in _RATES])
    beliefs = np.exp(fits - fits.max()) * _RATES[:, None]  # Each step is as wide as its rate.
    beliefs[beliefs < 1e-3 * beliefs.max()] = 0
    chances = np.zeros(len(own))
    for step, column in np.argwhere(beliefs):
        wrong, right = _RATES[step] * by_mistake[:, column], (1 - _RATES[step]) * own[:, column]
        chances += beliefs[step, column] * wrong / (wrong + right)
    return chances / beliefs.sum()

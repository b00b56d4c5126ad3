"""The training loop of every neural model."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
from scipy.special import entr
from torch import Tensor, nn
from torch.nn import functional

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.early_stopping import EarlyStopping
from tallygram.classify.embedding.ragged import Ragged, by_length
from tallygram.classify.learner import FitResult
from tallygram.classify.metrics.measures import has_label
from tallygram.classify.neural.backend import find_device, torch_threads, using_device
from tallygram.classify.neural.network import Network, in_range
from tallygram.classify.neural.optimiser import Optimiser, WeightAverage
from tallygram.classify.neural.options import DescentOptions
from tallygram.classify.neural.scorer import NeuralScorer
from tallygram.classify.scorer import Scores
from tallygram.classify.tuning import HeldOut
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform, note, progress
from tallygram.runtime.parallel import thread_count

N = TypeVar("N", bound=Network)

MAX_WEIGHTS = 1_000_000_000

_MOST_RESTARTS = 3
_OFF_THE_PLATEAU = 0.95
_STEPS_PER_SAMPLE = 8
_SCORED_TOKENS = 1 << 16


@dataclass(frozen=True)
class NetworkExamples:
    """Rows as a network takes them, with their labels and weights."""

    rows: Ragged
    data: Dataset
    weights: np.ndarray  # float32, with mean 1.
    total_weight: float  # As they were given.

    @classmethod
    def of(cls, rows: Ragged, data: Dataset) -> "NetworkExamples":
        given = data.weights is not None and data.weights.any()
        weights = np.asarray(data.weights if given else np.ones(len(data)))
        relative = (weights / weights.mean()).astype(np.float32)
        return cls(rows, data, relative, float(weights.sum()))

    def prior_loss(self) -> float:
        """The mean loss of giving every row the labels' frequencies."""
        shares = (self.weights @ self.data.labels / len(self.rows)).clip(0, 1)
        return float(entr(shares).sum() + self.data.multilabel * entr(1 - shares).sum())

    def loss(self, scores: Tensor, rows: np.ndarray) -> Tensor:
        """The weighted sum of these rows' log losses."""
        if self.data.multilabel:
            wanted = torch.from_numpy(self.data.labels[rows].toarray()).to(scores)
            each = functional.binary_cross_entropy_with_logits(scores, wanted, reduction="none")
            losses = each.sum(1)
        else:
            wanted = torch.from_numpy(self.data.labels.indices[rows].astype(np.int64))
            losses = functional.cross_entropy(scores, wanted.to(scores.device), reduction="none")
        return losses @ torch.from_numpy(self.weights[rows]).to(scores.device)


class _EpochResult(NamedTuple):
    accuracy: float  # For multi-label rows, how often the best label is one of the row's.
    loss: float
    scores: np.ndarray


@dataclass
class _History:
    """The learning curves, and the best epoch so far with its weights and dev scores."""

    stopping: EarlyStopping
    weights: list[Tensor]
    scores: np.ndarray | None = None


class _Diverged(Exception):
    pass


def build_network(network: Callable[..., N], *shape: Any) -> N:
    """The network of this shape, unless it is far too large."""
    with torch.device("meta"):
        count = sum(tensor.numel() for tensor in network(*shape).parameters())
    if count > MAX_WEIGHTS:
        raise InputError(
            f"This network would have {count:,} weights, and the limit is {MAX_WEIGHTS:,}. "
            "Make its layers smaller."
        )
    return network(*shape)


def initialise_uniform(tensor: Tensor, spread: float, random: np.random.Generator) -> None:
    """Uniform between plus and minus `spread`."""
    values = random.random(dtype=np.float32, out=tensor.detach().numpy())
    values -= 0.5
    values *= 2 * spread


def initialise_bias(bias: Tensor, data: Dataset) -> None:
    """Rare labels start as rare, or the first steps would be spent on learning that."""
    if data.multilabel:
        odds = (data.class_counts + 0.5) / (len(data) - data.class_counts + 0.5)
        bias.detach().copy_(torch.from_numpy(np.log(odds)))


def train_network(
    scorer: NeuralScorer,
    train: NetworkExamples,
    dev: NetworkExamples | None,
    options: DescentOptions,
    rate: float,
) -> FitResult:
    """Train the scorer's module, and score the dev rows with it."""
    summary, values = run_training(scorer.module, train, dev, options, rate)
    if dev is None or values is None:
        return FitResult(scorer, summary=summary)
    scores = Scores(values, scorer.known(dev.rows))
    return FitResult(scorer, HeldOut(dev.data, scores), summary)


def run_training(
    network: Network,
    train: NetworkExamples,
    dev: NetworkExamples | None,
    options: DescentOptions,
    rate: float,
) -> tuple[dict[str, Any], np.ndarray | None]:
    """Leave the network on the CPU with its best epoch's weights. Gives a summary and dev scores.

    `rate` is the learning rate that suits this network and optimiser, unless the options set one.
    """
    device, cudnn = find_device(options.device), torch.backends.cudnn
    network.dropout = options.dropout
    network.generator = torch.Generator().manual_seed(options.seed)
    on_cpu = device.type == "cpu"
    repeatable = nullcontext() if on_cpu else cudnn.flags(cudnn.enabled, deterministic=True)
    with using_device(device), torch_threads(thread_count(options.threads)), repeatable:
        with torch.enable_grad():
            history, rate = _run(network.to(device), train, dev, options, rate)
        network.generator = None
        network.cpu().eval()
    summary = history.stopping.summary() | {"optimiser": options.optimiser, "learning_rate": rate}
    return summary, history.scores


def _run(
    network: Network,
    train: NetworkExamples,
    dev: NetworkExamples | None,
    options: DescentOptions,
    default_rate: float,
) -> tuple[_History, float]:
    """After a divergence, go back to the best epoch and on with a lower rate."""
    trained = [tensor.detach() for tensor in network.parameters() if tensor.requires_grad]
    stopping = EarlyStopping(options.patience, by_accuracy=True)
    history = _History(stopping, [tensor.clone() for tensor in trained])
    random = np.random.default_rng(options.seed)
    rate = first_rate = float(options.learning_rate or default_rate)
    # As in the linear models, penalties are set against the summed loss. A step takes the mean.
    l1, l2 = options.l1 / train.total_weight, options.l2 / train.total_weight
    for _ in range(_MOST_RESTARTS + 1):
        optimiser = Optimiser(network, options.optimiser, rate, l1, l2)
        try:
            _epochs(network, optimiser, train, dev, options, history, random)
            return history, rate
        except _Diverged:
            note(f"Training diverged with a learning rate of {rate:g}, so it was lowered.")
            rate = min(rate / 10, default_rate)
        finally:
            network.zero_grad()
            torch._foreach_copy_(trained, history.weights)
    raise InputError(
        f"Training diverged with every learning_rate from {first_rate:g} down to {10 * rate:g}. "
        "Lower --learning-rate, --l1 or --l2."
    )


def _epochs(
    network: Network,
    optimiser: Optimiser,
    train: NetworkExamples,
    dev: NetworkExamples | None,
    options: DescentOptions,
    history: _History,
    random: np.random.Generator,
) -> None:
    # The loss of uniform guesses. A network that does far worse has diverged, even short of NaN.
    classes = train.data.labels.shape[1]
    chance = classes * math.log(2) if train.data.multilabel else math.log(classes)
    prior_loss = train.prior_loss()
    average = WeightAverage(network.averaged())
    while history.stopping.epochs < options.epochs:
        epoch = history.stopping.epochs + 1
        with progress(f"Epoch {epoch}", len(train.rows)) as advance:
            total = 0.0
            batches = _batches(len(train.rows), options.batch_size, random)
            for number, rows in enumerate(batches, 1):
                total += _step(network, optimiser, train, rows, options.max_norm)
                if not total < 3 * chance * len(train.rows):
                    raise _Diverged
                if (len(batches) - number) % _STEPS_PER_SAMPLE == 0:
                    average.sample()
                advance(len(rows))
        average.swap()
        # Without dev rows, the last batch shows whether the last step went wrong.
        result = _evaluate(network, dev or train, np.arange(len(dev.rows)) if dev else rows[:256])
        if not (result.loss < 30 * chance and all(map(in_range, optimiser.parameters))):
            raise _Diverged
        figures = {"train_loss": total / len(train.rows)}
        if dev is not None:
            figures |= {"dev_loss": result.loss, "dev_accuracy": result.accuracy}
        if history.stopping.record(**figures):
            history.scores = None if dev is None else result.scores
            torch._foreach_copy_(history.weights, [t.detach() for t in optimiser.parameters])
        average.swap()
        shown = (f"{name.replace('_', ' ')} {value:.4f}" for name, value in figures.items())
        inform(f"Epoch {epoch}: {', '.join(shown)}")
        # Until it does better than the labels' prior, a network has not begun to learn.
        if history.stopping.should_stop and figures["train_loss"] < _OFF_THE_PLATEAU * prior_loss:
            return


def _batches(count: int, size: int | None, random: np.random.Generator) -> list[np.ndarray]:
    """Of nearly equal sizes, since a last batch of one row would take a wild step."""
    if size is None:  # A few hundred rows need smaller batches, or they get too few steps.
        size = min(50, max(8, count // 20))
    return np.array_split(random.permutation(count), -(-count // (size or count)))


def _step(
    network: Network,
    optimiser: Optimiser,
    train: NetworkExamples,
    rows: np.ndarray,
    max_norm: float,
) -> float:
    """Learn from one batch, and return the sum of its losses."""
    if not network.training:
        network.train()
    parts, total = [rows], 0.0
    if network.token_budget:
        lengths = train.rows.offsets[rows + 1] - train.rows.offsets[rows]
        parts = [rows[group] for group in by_length(lengths, network.token_budget)]
    for part in parts:
        loss = train.loss(network(train.rows.take(part)), part)
        (loss / len(rows)).backward()
        total += loss.item()
    for tensor in optimiser.parameters if network.token_budget else ():
        if tensor.grad is not None and tensor.grad.is_sparse:  # A word may occur many times.
            tensor.grad = tensor.grad.coalesce()
    optimiser.step()
    if max_norm:
        for weights in network.capped():
            weights.detach().renorm_(2, 0, max_norm)
    return total


@torch.no_grad()
def _evaluate(network: nn.Module, examples: NetworkExamples, rows: np.ndarray) -> _EpochResult:
    network.eval()
    sizes = np.cumsum(examples.rows.lengths[rows] + 16) // _SCORED_TOKENS
    parts = np.split(rows, np.flatnonzero(np.diff(sizes)) + 1)
    scores = torch.cat([network(examples.rows.take(part)).cpu() for part in parts])
    weights = examples.weights[rows]
    right = has_label(examples.data.labels, rows, scores.numpy().argmax(1))
    accuracy = float(weights[right].sum(dtype=np.float64) / len(rows))
    return _EpochResult(accuracy, examples.loss(scores, rows).item() / len(rows), scores.numpy())

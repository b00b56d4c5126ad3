"""The neural estimators. PyTorch is imported only when one that needs it is fitted."""

from dataclasses import fields

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.learner import FitResult, Learner
from tallygram.classify.neural.options import (
    MAX_LAYERS,
    CNNOptions,
    DescentOptions,
    EncoderOptions,
    MLPOptions,
)
from tallygram.classify.options import LearnerOptions
from tallygram.runtime.errors import InputError, require_extra
from tallygram.runtime.notes import note
from tallygram.runtime.options import lists_options


@lists_options
class MLP(MLPOptions, Learner):
    """A multi-layer perceptron over the linear models' features. It needs the extra `neural`.

    Examples
    --------
    >>> model = tg.MLP(hidden=(16,), epochs=5).fit(tg.read("examples/tickets.csv"))
    >>> model.predict(["I was charged twice"]).tolist()
    ['billing']
    """

    name = "mlp"

    def train(self, data: Dataset, dev: Dataset | None) -> FitResult:
        _check_sizes("hidden", self.hidden, least=0)
        _prepare(self)
        from tallygram.classify.neural.mlp.train import train_mlp

        return train_mlp(self, data, dev)


@lists_options
class CNN(CNNOptions, Learner):
    """Kim's convolutional network over word vectors. It needs the extra `neural`.

    Examples
    --------
    >>> model = tg.CNN(dimensions=16, filters=16, learning_rate=0.01, epochs=5)
    >>> model.fit(tg.read("examples/tickets.csv")).predict(["I was charged twice"]).tolist()
    ['billing']
    """

    name = "cnn"

    def train(self, data: Dataset, dev: Dataset | None) -> FitResult:
        _check_sizes("widths", self.widths, least=1)
        if self.variant is not None and (self.variant == "rand") != (self.vectors is None):
            needs = "takes no" if self.variant == "rand" else "needs a file of"
            raise InputError(f"The {self.variant} variant {needs} word vectors (--vectors).")
        _check_text_only(self, data)
        _prepare(self)
        from tallygram.classify.neural.cnn.train import train_cnn

        return train_cnn(self, data, dev)


@lists_options
class Encoder(EncoderOptions, Learner):
    """A pretrained encoder with a linear head. The encoder is frozen unless `fine_tune` is set.

    It needs the extra `encoder`, and fine-tuning the extra `neural`. `Classifier(pretrained=...)`
    is usually both faster and more accurate, since it puts a linear model in front.

    Examples
    --------
    >>> model = tg.Encoder(pretrained="english").fit(tg.read("examples/tickets.csv"))
    >>> model.predict(["I was charged twice"]).tolist()
    ['billing']
    """

    name = "encoder"

    def train(self, data: Dataset, dev: Dataset | None) -> FitResult:
        if self.pretrained is None:
            raise InputError(
                "An encoder needs --pretrained: english, multilingual, a Hugging Face name or a "
                "folder."
            )
        if not self.fine_tune:
            _refuse_descent_options(self)
        _check_text_only(self, data)
        from tallygram.classify.neural.encoder.train import train_encoder

        return train_encoder(self, data, dev)


def _prepare(options: DescentOptions) -> None:
    require_extra("neural", "torch")
    import torch

    from tallygram.classify.neural.backend import find_device

    if (
        isinstance(options, MLP)
        and str(options.device).startswith("mps")
        and torch.__version__ < "2.10"
    ):
        # It had no `embedding_bag` there.
        raise InputError("An MLP trains on mps from PyTorch 2.10. Upgrade it, or use --device cpu.")
    find_device(options.device)


def _check_sizes(name: str, sizes: object, least: int) -> None:
    listed = isinstance(sizes, list | tuple) and least <= len(sizes) <= MAX_LAYERS
    if not listed or any(isinstance(size, float) for size in sizes):  # type: ignore[attr-defined]
        raise InputError(
            f"{name} must list {least} to {MAX_LAYERS} whole numbers, such as (4, 3); got {sizes!r}"
        )


def _check_text_only(learner: Learner, data: Dataset) -> None:
    if data.roles.features or not data.roles.text:
        raise InputError(
            f"The {learner.name} model reads only text, not {', '.join(data.roles.features)}. "
            "Name just the text columns, or use the mlp model or a linear one."
        )
    if len(set(data.roles.text.values())) > 1:
        note(f"The {learner.name} model reads the text columns as one text, without their weights.")


def _refuse_descent_options(encoder: Encoder) -> None:
    used = {"device", "l2", *(spec.name for spec in fields(LearnerOptions))}
    defaults = EncoderOptions()
    for name in (spec.name for spec in fields(DescentOptions)):
        if name not in used and getattr(encoder, name) != getattr(defaults, name):
            raise InputError(f"{name} has no effect on a frozen encoder. Add --fine-tune.")

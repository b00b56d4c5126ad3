"""Merging models into one, an order at a time, holding nothing but the parts and the result."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tallygram.io.corpus import text_blocks
from tallygram.lm.estimate.interpolate import log10
from tallygram.lm.mix.parts import MixPart, as_probs, new_ngrams, note_overlap, pieces
from tallygram.lm.model import NgramModel
from tallygram.lm.prune.refit import backoff_weights
from tallygram.lm.tables.base import Entries
from tallygram.lm.tables.build import Prepared, TableBuilder
from tallygram.lm.tables.hashed import FIRST_REFERENCE, HashTables
from tallygram.lm.tables.hashed_layout import words_in_slots
from tallygram.lm.tables.suffix_links import first_numbers, suffix_links
from tallygram.lm.vocabulary import BOS, UNK, Vocabulary
from tallygram.runtime.errors import InputError
from tallygram.runtime.parallel import ordered_map


def mix(
    models: Sequence[NgramModel],
    weights: Sequence[float] | None = None,
    dev: Any = None,
    threads: int | None = None,
) -> NgramModel:
    """One model, exact on the union of their n-grams. A word gets 0 from a model that lacks it.

    Parameters
    ----------
    models : sequence of NgramModel
        Two or more, of any orders and vocabularies, that split text alike.
    weights : sequence of float, optional
        One for each model. Without these or `dev`, they are equal.
    dev : iterable of str, column or Corpus, optional
        Held-out text. The weights are those that give the result its lowest perplexity on it.
    threads : int, optional
        By default, the usable cores.

    Returns
    -------
    NgramModel
        Its `weights_` sum to one. With `dev`, its `perplexities_` are those of the `"parts"` and
        of the `"mix"` on that text, over the `"tokens"` that every part knows.

    Examples
    --------
    >>> travel = tg.LanguageModel(order=2).fit(["we took the train", "we took the bus"])
    >>> food = tg.LanguageModel(order=2).fit(["we ate the bread", "we ate the soup"])
    >>> tg.mix([travel, food], weights=[3, 1]).weights_
    [0.75, 0.25]
    """
    _check(models, weights, dev)
    parts = MixPart.all_of(models, union := Vocabulary())
    note_overlap(parts)
    shares = np.ones(len(models)) if weights is None else np.array(weights, float)
    if dev is not None:
        from tallygram.lm.mix.tuning import tuned_weights

        sentences = [models[0].splitter.encode(block, union)[0] for block in text_blocks(dev)]
        if not sentences:
            raise InputError("The dev text is empty.")
        shares = tuned_weights(parts, np.concatenate(sentences), threads)
    shares /= shares.sum()
    mixed = NgramModel(models[0].splitter, union, _merged(parts, shares, threads), threads)
    mixed.weights_ = shares.tolist()
    if dev is not None:
        mixed.perplexities_ = _perplexities(parts, mixed, sentences)
    return mixed


def _check(models: Sequence[NgramModel], weights: Sequence[float] | None, dev: Any) -> None:
    if len(models) < 2 or not all(isinstance(model, NgramModel) for model in models):
        raise InputError("Mixing takes two or more language models.")
    for number, model in enumerate(models[1:], 2):
        if model.splitter != models[0].splitter:
            first, other = (m.splitter.to_json() for m in (models[0], model))
            raise InputError(
                f"Models 1 and {number} split text differently ({first} and {other}), "
                "so their words do not match. Train them with the same options."
            )
    if weights is not None and dev is not None:
        raise InputError("Give either weights or dev text to tune them on, not both.")
    if weights is not None and (
        len(weights) != len(models) or not all(0 <= w < np.inf for w in weights) or not sum(weights)
    ):
        raise InputError(
            f"Give a weight for each of the {len(models)} models, none negative and not all 0; "
            f"got {list(weights)}"
        )


def _merged(parts: list[MixPart], shares: np.ndarray, threads: int | None) -> HashTables:
    def mixed(piece: tuple[int, Entries]) -> Entries:
        rows, probs = new_ngrams(parts, *piece)
        log_prob = np.minimum(log10((shares[:, None] * probs).sum(axis=0)), 0)
        return Entries(rows, log_prob, np.zeros_like(log_prob))

    def prepared(piece: tuple[int, Entries]) -> Prepared:
        return builder.prepare(mixed(piece))

    order = max(part.model.tables.order for part in parts)
    unigrams = Entries.join(list(map(mixed, pieces(parts, 1))), 1)
    builder = TableBuilder(unigrams, order, sum(sum(p.model.counts) for p in parts), threads)
    for n in range(2, order + 1):
        builder.add(ordered_map(prepared, pieces(parts, n), threads))
    tables = builder.finish()
    for n in range(2, order + 1):
        task = partial(_set_backoffs, tables, n)
        list(ordered_map(task, range(len(tables.entries_in)), threads))
    return tables


def _weights_by_number(tables: HashTables, order: int) -> np.ndarray:
    """A view, to be written to, of the log10 probability and back-off in each slot of an order.

    A TableBuilder lays an order's regions one after another.
    """
    weights = tables.unigrams.view()
    if order > 1:
        cells = tables.cells[tables.starts[0, order - 2] :][: 4 * first_numbers(tables, order)[-1]]
        weights = cells.view(np.float32).reshape(-1, 4)[:, 2:]
    weights.flags.writeable = True
    return weights


def _set_backoffs(tables: HashTables, order: int, shard: int) -> None:
    """Make the contexts of one region sum to one. All their n-grams are in that region."""
    links, lower = suffix_links(tables, order, shard), _weights_by_number(tables, order - 1)
    slots = links.numbers - first_numbers(tables, order)[shard]
    rows = words_in_slots(tables.region, len(tables.unigrams), order, shard, slots.astype(int))
    prefixes, places = tables.locate(rows, 0, order - 1)
    if order > 2:
        starts = (
            first_numbers(tables, order - 1)[:-1] - tables.directory[order - 3, :, FIRST_REFERENCE]
        )
        prefixes += starts[places.clip(0)]
    contexts, context = np.unique(prefixes, return_inverse=True)
    predicted = rows[:, -1] != BOS  # It never is, whatever an entry says.
    stored_mass = (
        np.bincount(context, as_probs(log_probs) * predicted, len(contexts))
        for log_probs in (links.log_prob, lower[links.suffixes, 0])
    )
    lower[contexts, 1] = log10(backoff_weights(*stored_mass))


def _perplexities(
    parts: list[MixPart], mixed: NgramModel, sentences: list[np.ndarray]
) -> dict[str, Any]:
    """Over the same tokens: those that every part knows."""
    totals, tokens = np.zeros(len(parts) + 1), 0
    for ids in sentences:
        known = np.all([part.knows[ids] for part in parts], axis=0) & (ids != UNK) & (ids != BOS)
        matches = [*(part.model.match(part.from_union[ids]) for part in parts), mixed.match(ids)]
        totals += [found.log_prob[known].sum(dtype=float) for found in matches]
        tokens += int(known.sum())
    with np.errstate(over="ignore"):
        *of_parts, of_mix = (10 ** (-totals / tokens)).tolist()
    return {"parts": of_parts, "mix": of_mix, "tokens": tokens}

"""Estimating a language model from a corpus."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from tallygram.io.atomic import PathLike, check_model_output
from tallygram.io.corpus import Corpus, text_blocks
from tallygram.lm.estimate.corpus_ids import CorpusIds, read_tokens
from tallygram.lm.estimate.pipeline import Estimate, count, estimate
from tallygram.lm.estimate.smoothers import (
    SMOOTHERS,
    Smoother,
    note_fallbacks,
    per_order,
    smoothers_taking,
)
from tallygram.lm.estimate.workspace import Workspace, workspace
from tallygram.lm.formats import FileFormat
from tallygram.lm.model import NgramModel
from tallygram.lm.options import LanguageModelOptions
from tallygram.lm.storing import save_model, working_bytes
from tallygram.lm.tables.hashed import HashTables
from tallygram.lm.tokenise import Splitter
from tallygram.lm.vocabulary import Vocabulary
from tallygram.runtime.errors import InputError
from tallygram.runtime.notes import inform
from tallygram.runtime.options import check_options, lists_options, parse_size

if TYPE_CHECKING:
    from tallygram.lm.prune.target import Target


@lists_options
class LanguageModel(LanguageModelOptions, NgramModel):
    """An n-gram language model to be fitted. Once it is, it has all that an `NgramModel` has.

    Attributes
    ----------
    summary_ : dict
        After fitting: the tokens read, the n-grams kept of each order, and the constants used.

    Examples
    --------
    >>> lm = tg.LanguageModel(order=3).fit(tg.Corpus("examples/sentences.txt"))
    >>> lm.summary_["ngrams"]
    [368, 1045, 1450]
    """

    def __getattr__(self, name: str) -> Any:
        if name in ("splitter", "lexicon", "tables"):
            raise InputError("This LanguageModel is not fitted yet. Call fit first.")
        raise AttributeError(f"LanguageModel has no attribute {name!r}")

    def fit(self, corpus: Any, dev: Any = None) -> "LanguageModel":
        """Estimate the model. Any `max_size` is that of the `.tgm` that `save` would write.

        Parameters
        ----------
        corpus : iterable of str, column or Corpus
            Each line of a text is a sentence.
        dev : iterable of str, column or Corpus, optional
            Held-out text on which to tune the smoother's constants.

        Returns
        -------
        LanguageModel
            This model.

        Examples
        --------
        >>> tg.LanguageModel(order=2).fit(["a b", "a c"]).counts
        [6, 5]
        """
        with self._estimating(corpus, dev, None, FileFormat()) as (
            space,
            splitter,
            vocabulary,
            found,
        ):
            self.splitter, self.lexicon = splitter, vocabulary
            self.tables = found if isinstance(found, HashTables) else _finished(found, space)
        return self

    def fit_to_file(
        self,
        corpus: Any,
        path: PathLike,
        dev: Any = None,
        *,
        quantise: int | None = None,
        layout: str | None = None,
    ) -> dict[str, Any]:
        """`fit` and `save` at once, without ever holding the model.

        Parameters
        ----------
        corpus : iterable of str, column or Corpus
            Each line of a text is a sentence.
        path : path
            Its ending chooses the format, and any `max_size` is that of this file.
        dev : iterable of str, column or Corpus, optional
            Held-out text on which to tune the smoother's constants.
        quantise : int, optional
            The bits in each weight of a `.tgm` or a KenLM trie, usually 8.
        layout : {"trie", "probing"}, optional
            That of a KenLM binary.

        Returns
        -------
        dict
            `summary_`.

        Examples
        --------
        >>> corpus = tg.Corpus("examples/sentences.txt")
        >>> summary = tg.LanguageModel(ngrams=1000).fit_to_file(corpus, "small.arpa")
        >>> sum(summary["ngrams"]) <= 1000
        True
        """
        files = [Corpus(c) if isinstance(c, os.PathLike) else c for c in (corpus, dev)]
        inputs = [p for c in files if isinstance(c, Corpus) for p in c.paths]
        if isinstance(self.word_list, str | os.PathLike):
            inputs.append(self.word_list)
        check_model_output(path, [*inputs, *filter(None, [self.sentencepiece])])
        form = FileFormat.of(path, quantise, layout)
        form.check_order(self.order)
        with self._estimating(corpus, dev, path, form) as (space, splitter, vocabulary, found):
            space.reserve(working_bytes(form, found.counts), "Writing KenLM's tables")
            save_model(path, form, splitter, vocabulary, found, space.threads)
        return self.summary_

    @contextmanager
    def _estimating(
        self, corpus: Any, dev: Any, output: PathLike | None, form: FileFormat
    ) -> Iterator[tuple[Workspace, Splitter, Vocabulary, Estimate | HashTables]]:
        check_options(self)
        smoother = SMOOTHERS[self.smoothing]
        constants = self._checked_constants(smoother, tuning=dev is not None)
        self._check_pruning()
        dev_blocks = [] if dev is None else list(text_blocks(dev))
        if dev is not None and not dev_blocks:
            raise InputError("The dev text is empty.")
        # The output's folder has room for the model, and is shared if the work is.
        folder = self.temp_dir or (output and _folder_of(output)) or None
        with workspace(self.order, self.threads, self.memory, folder, self.cluster) as space:
            tokens = read_tokens(corpus, self, space)
            thresholds, kept_words = per_order(_numbers(self.prune) or [0], self.order), None
            if thresholds[0] or self.prune_to_words is not None:
                kept_words = tokens.put_last(int(thresholds[0]), self.prune_to_words)
            target = self._target(tokens, output, form, space)
            vocabulary, counts = tokens.vocabulary, count(tokens, self.order, space)
            if dev_blocks and smoother.constant:
                from tallygram.lm.estimate.held_out import DevNgrams
                from tallygram.lm.estimate.tuning import tune

                held_out = DevNgrams(dev_blocks, tokens.splitter, vocabulary, counts)
                constants = tune(smoother, self.order, held_out, held_out.evidence(space))
                shown = ",".join(f"{value:.3g}" for value in constants)
                inform(f"Tuned {smoother.constant.option} on the dev text: {shown}")
            statistics = counts.statistics(self.order)
            rules = smoother.rules(statistics, constants)
            note_fallbacks(rules, statistics)
            for k, threshold in enumerate(thresholds):
                rules[k] = rules[k]._replace(prune=int(threshold), kept_words=kept_words)
            if kept_words:
                vocabulary = vocabulary.select(np.arange(len(vocabulary)) < kept_words)
            found: Estimate | HashTables
            if target and not target.surely_holds(counts.ngrams, counts.routes):
                from tallygram.lm.prune.from_counts import estimate_within, for_new_documents

                rules = for_new_documents(rules)
                found = estimate_within(target, counts, rules, space)
            else:
                found = estimate(counts, rules, space)
            self.summary_: dict[str, Any] = {"tokens": counts.tokens, "ngrams": found.counts}
            self.summary_ |= smoother.summary(rules)
            yield space, tokens.splitter, vocabulary, found

    def _target(
        self, tokens: CorpusIds, output: PathLike | None, form: FileFormat, space: Workspace
    ) -> "Target | None":
        if self.max_size is None and self.ngrams is None:
            return None
        from tallygram.lm.prune.target import Target

        about = tokens.splitter, tokens.vocabulary, space.threads, space.store.parent
        target = Target(self.max_size, self.ngrams, form, output or "", *about)
        target.most_ngrams(self.order)  # One that is too small is refused before the counting.
        return target

    def _check_pruning(self) -> None:
        ways = [
            n
            for n in ("prune", "prune_to_words", "max_size", "ngrams")
            if getattr(self, n) is not None
        ]
        if len(ways) > 1 and ways != ["prune", "prune_to_words"]:
            raise InputError(f"Give one way to prune, not {' and '.join(ways)}.")
        if self.max_size is not None:
            parse_size(self.max_size)
        prune = _numbers(self.prune)
        drops_words = prune and prune[0] and not self.verbatim
        if drops_words or prune != sorted(prune) or any(n % 1 for n in prune):
            raise InputError(
                f"prune takes whole numbers that start at 0 and never fall, such as 0,0,1; "
                f"got {self.prune}. To drop rare words, use min_count."
            )

    def _checked_constants(self, smoother: Smoother, tuning: bool) -> list[float] | None:
        """The smoother's own constants, if given. Any option that cannot apply is refused."""
        own = smoother.constant.option if smoother.constant else None
        tunable = {s.name: s.constant.option for s in SMOOTHERS.values() if s.constant}
        for name in dict.fromkeys([*tunable.values(), "prune"]):
            values = _numbers(getattr(self, name))
            if values and name not in (own, "prune"):
                users = smoothers_taking(name)
                raise InputError(f"{name} does not apply to {self.smoothing}, but to {users}.")
            if len(values) > self.order:
                raise InputError(f"{name} has {len(values)} values, for order {self.order}.")
        constants = _numbers(getattr(self, own) if own else None)
        if tuning and not own:
            raise InputError(
                f"{self.smoothing} has nothing to tune on dev text. "
                f"These smoothers have: {', '.join(tunable)}."
            )
        if tuning and constants:
            raise InputError(f"Give either {own} or dev text to tune on, not both.")
        return constants or None


def _finished(found: Estimate, space: Workspace) -> HashTables:
    """In memory if the limit allows, and otherwise mapped from a temporary file."""
    pieces = found.cells
    (size,) = pieces.shape
    if not size or space.store.claim(4 * size):
        cells, at = np.empty(size, np.uint32), 0
        for part in pieces.parts:
            cells[at : at + len(part)], at = part, at + len(part)
    else:  # This file lasts as long as its mapping.
        with tempfile.TemporaryFile(dir=space.store.parent) as file:
            file.writelines(part.data for part in pieces.parts)
            file.flush()
            cells = np.asarray(np.memmap(file, np.uint32, "r", shape=size))
    return HashTables(found.unigrams, found.routes, found.entries_in, found.starts, cells)


def _numbers(value: Any) -> list[float]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


def _folder_of(output: PathLike) -> str | None:
    """None for a device or a pipe."""
    is_special = os.path.exists(output) and not os.path.isfile(output)
    return None if is_special else os.path.dirname(os.path.realpath(output))

"""The options of language models. Standard library only, so that `--help` stays quick."""

from dataclasses import KW_ONLY, dataclass

from tallygram.lm.estimate.smoothers import SMOOTHERS, smoothers_taking
from tallygram.runtime.options import option

MAX_ORDER = 64
SMOOTHER_NAMES = tuple(SMOOTHERS)


@dataclass(eq=False)
class CountingOptions:
    """What is counted: the options that `LanguageModel` and `compare_smoothers` share."""

    order: int = option(5, "The longest n-gram.", low=1, high=MAX_ORDER)
    _: KW_ONLY
    unit: str | None = option(
        None,
        "What a token is. Unless given it is words, and text with no spaces is refused.",
        choices=("words", "characters"),
    )
    gap: str | None = option(None, "For characters: the token between words, if not <sp>.")
    sentencepiece: str | None = option(None, "A SentencePiece model that splits text into tokens.")
    tokenise: bool = option(False, "Apply the classifiers' tokeniser, for raw text.")
    min_count: int = option(1, "Words seen less often become <unk>.", low=1)
    max_words: int | None = option(None, "Keep only this many of the commonest words.", low=1)
    word_list: str | list[str] | None = option(None, "A file of the only words to keep.")
    verbatim: bool = option(
        False, "As KenLM does, read <s>hi as one word, and let prune drop words.", flag=False
    )
    threads: int | None = option(None, "Threads.", low=1, flag=False)


@dataclass(eq=False, kw_only=True)
class LanguageModelOptions(CountingOptions):
    smoothing: str = option(
        SMOOTHER_NAMES[0], "How to treat unseen n-grams.", choices=SMOOTHER_NAMES
    )
    k: float | None = option(
        None,
        f"For {smoothers_taking('k')}: what is added to every count. 1 unless tuned.",
        low=1e-12,
    )
    weights: tuple[float, ...] | None = option(
        None,
        f"For {smoothers_taking('weights')}: each order's weight against those below it, "
        "from unigrams up.",
        low=0,
        high=1,
    )
    discounts: tuple[float, ...] | None = option(
        None,
        f"For {smoothers_taking('discounts')}: each order's discount, from unigrams up.",
        low=0,
        high=1,
    )
    prune: tuple[int, ...] | None = option(
        None, "Drop n-grams seen at most this often, for each order: 0,0,1.", low=0
    )
    prune_to_words: str | list[str] | None = option(
        None, "Drop n-grams with any other word, which does not become <unk>.", flag=False
    )
    max_size: str | int | None = option(
        None, "The most bytes in the output, such as 20MB. The n-grams worth most are kept."
    )
    ngrams: int | None = option(None, "The most n-grams to keep, of all orders together.", low=1)
    memory: str | int | None = option(None, "A limit such as 500M. Beyond it, work goes to disk.")
    temp_dir: str | None = option(None, "The folder for temporary files.")
    cluster: str | None = option(None, "The address of a Dask scheduler to work on.")
    seed: int = option(0, "Has no effect: estimation makes no random choice.", low=0, flag=False)

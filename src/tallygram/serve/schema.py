"""The JSON of requests and answers. FastAPI builds the OpenAPI schema from it."""

from collections.abc import Hashable
from typing import Annotated, Any, ClassVar, NotRequired

from pydantic import BaseModel, ConfigDict, Field
from typing_extensions import TypedDict  # Pydantic needs this one before Python 3.12.

from tallygram.runtime.errors import InputError

MAX_TOP_K = 100

Label = str | int | float | bool
Row = dict[str, str | bool | int | float | list[str] | None]


class Query(BaseModel):
    """Give exactly one of `text`, `texts`, `row` and `rows`."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    model: str | None = Field(
        default=None, description="Needed if several served models could answer."
    )
    text: str | None = None
    texts: Annotated[list[str], Field(fail_fast=True)] | None = None

    inputs: ClassVar[tuple[str, ...]] = ("text", "texts")
    model_kind: ClassVar[str]  # What kind of model answers it.

    def items(self) -> Any:
        """The one text or row, or the list of them."""
        fields = self.__dict__
        given = [fields[name] for name in self.inputs if fields[name] is not None]
        if len(given) != 1:
            raise InputError(f"Give exactly one of: {', '.join(self.inputs)}.")
        return given[0]

    def options(self) -> Hashable:
        """Queries to one model can be answered together if these are equal."""
        return ()

    def is_word_by_word(self) -> bool:
        """Whether the answer has an entry for each word, which takes far longer."""
        return False


class RowQuery(Query):
    inputs = ("text", "texts", "row", "rows")
    model_kind = "classifier"

    row: Row | None = Field(
        default=None, description="Cells by column, for a model of several columns."
    )
    rows: Annotated[list[Row], Field(fail_fast=True)] | None = None


class ClassifyQuery(RowQuery):
    top_k: int | None = Field(
        default=None, ge=1, le=MAX_TOP_K, description="Also list this many labels."
    )
    threshold: float | None = Field(
        default=None, ge=0, le=1, description="Less than this needs review."
    )
    precision: float | None = Field(
        default=None, gt=0, le=1, description="Sets the threshold to reach it."
    )

    def options(self) -> Hashable:
        return self.top_k, self.threshold, self.precision


class ExplainQuery(RowQuery):
    label: Any = Field(default=None, description="The label to explain; by default the one given.")

    def is_word_by_word(self) -> bool:
        return True


class ScoreQuery(Query):
    """Give exactly one of `text` and `texts`."""

    model_kind = "language model"

    per_token: bool = False

    def is_word_by_word(self) -> bool:
        return self.per_token


class LabelProbability(TypedDict):
    label: Label
    probability: float


class Candidate(LabelProbability):
    """`threshold` is the probability that this label needs, if any. Null: none is enough."""

    threshold: NotRequired[float | None]


class Classified(LabelProbability):
    """The best label. `labels` holds all that a multi-label model gives.

    With `precision`, such a model acts only if its `confidence` in that whole set reaches
    `confidence_threshold`. `stage` is the part of a cascade that answered.
    """

    needs_review: bool
    familiar: bool
    labels: NotRequired[list[Label]]
    top: NotRequired[list[Candidate]]
    confidence: NotRequired[float]
    confidence_threshold: NotRequired[float | None]
    stage: NotRequired[str]


class Piece(TypedDict):
    text: str
    share: float
    strength: float


class WordShare(TypedDict):
    name: str
    share: float
    column: str
    start: int | None
    end: int | None


class ColumnShare(TypedDict):
    """A column's part in the score. A text's pieces are in `highlights`; another cell is one."""

    name: str
    kind: str
    share: float
    unknown: list[str]
    pieces: NotRequired[list[Piece]]


class Explained(LabelProbability):
    """`start` and `end` count code points. A column's `highlights`, joined, are its text."""

    score: float
    bias: float
    shares: list[WordShare]
    familiar: bool
    highlights: dict[str, list[Piece]]
    columns: list[ColumnShare]
    stage: NotRequired[str]


class Token(TypedDict):
    token: str
    log_prob: float | None
    order: int
    backoffs: list[float | None]
    oov: bool


class Scored(TypedDict):
    """Probabilities are log10. Null stands for a probability of zero, or infinite perplexity."""

    log_prob: float | None
    perplexity: float | None
    perplexity_without_oov: float | None
    tokens: int
    oov: int
    per_token: NotRequired[list[Token]]


class ClassifiedBatch(TypedDict):
    results: list[Classified]


class ExplainedBatch(TypedDict):
    results: list[Explained]


class ScoredBatch(TypedDict):
    results: list[Scored]


class ModelInfo(TypedDict):
    name: str
    kind: str
    endpoints: list[str]
    classes: NotRequired[list[Label]]
    multilabel: NotRequired[bool]
    columns: NotRequired[dict[str, str]]
    precisions: NotRequired[list[float]]
    order: NotRequired[int]
    ngrams: NotRequired[list[int]]
    unit: NotRequired[str]


class Problem(TypedDict):
    detail: str

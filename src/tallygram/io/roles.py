"""What each column of a table is to a model."""

from dataclasses import dataclass, field
from typing import Any, Literal

Kind = Literal["category", "tokens", "number", "date", "vector"]


@dataclass(frozen=True)
class Roles:
    """The columns that a model reads.

    In a conformed batch, text and categories are `large_string`, tokens are lists of strings,
    numbers are float64, dates are `timestamp[s]`, and a row of a ready-made matrix is a vector:
    a list of (index, value) structs. A missing cell is null.
    """

    text: dict[str, float] = field(default_factory=dict)  # Name: weight.
    features: dict[str, Kind] = field(default_factory=dict)
    crosses: tuple[tuple[str, str], ...] = ()
    # How the training file spelled a feature's numbers or dates, for a cell that does not show it.
    spellings: dict[str, str] = field(default_factory=dict, compare=False)
    # Whether `5%` is 0.05, as a spreadsheet holds it. To a model of 0.1 it is 5.
    percent_as_fraction: bool = field(default=False, compare=False)

    @property
    def names(self) -> list[str]:
        return [*self.text, *self.features]

    @property
    def only_text(self) -> str | None:
        """The name of the text column, if the model reads nothing else."""
        return next(iter(self.text)) if len(self.text) == 1 and not self.features else None

    def to_json(self) -> dict[str, Any]:
        stored: dict[str, Any] = {
            "text": self.text,
            "features": self.features,
            "crosses": self.crosses,
        }
        if self.percent_as_fraction and "number" in self.features.values():
            # 0.1 refuses a list here, and so cannot misread this model's percentages.
            return stored | {"spellings": [self.spellings, "percent as fraction"]}
        return stored | ({"spellings": self.spellings} if self.spellings else {})

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Roles":
        text = {name: float(weight) for name, weight in stored["text"].items()}
        crosses = tuple((a, b) for a, b in stored["crosses"])
        spellings = stored.get("spellings", {})
        if as_fraction := isinstance(spellings, list):
            spellings, _ = spellings
        return cls(text, dict(stored["features"]), crosses, dict(spellings), as_fraction)


PLAIN_TEXT = Roles({"text": 1.0})

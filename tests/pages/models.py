"""Small models of each kind that the page and the report have to show."""

from dataclasses import replace
from pathlib import Path

import tallygram as tg
from tests.classify.tickets import read_tickets, with_questions

MARKUP = '"><script>window.hacked=1</script><img src=x onerror=window.hacked=1>'
TEXTS, LABELS = read_tickets()
CASCADE = Path(__file__).parents[1] / "stored" / "neural-cascade.tgm"
BY_STAGE = {"linear": "my hammer is here", "encoder": "the old swan is here"}


def ticket_table(texts, labels):
    """The desk gives the label away, and the amount hints at billing."""
    return {
        "title": [" ".join(text.split()[:3]) for text in texts],
        "body": [" ".join(text.split()[3:]) for text in texts],
        "desk": [f"{label}-desk" for label in labels],
        "amount": [at % 50 + 20.0 * (label == "billing") for at, label in enumerate(labels)],
    }


def of_columns():
    learner = tg.MaxEnt(text=["title", "body"], features=["desk", "amount"])
    return learner.fit(ticket_table(TEXTS, LABELS), LABELS)


def of_several_labels(**thresholds):
    model = tg.MaxEnt().fit(TEXTS, with_questions(TEXTS, LABELS))
    own = tuple(thresholds.get(label, 0.5) for label in model.classes_)
    model.decision_ = replace(model.decision_, thresholds=own)
    return model


def with_own_thresholds(model, shared, **own):
    """The model, as if held-out rows had given these thresholds for a precision of 95%."""
    floors = tuple((0.95, model.classes_.tolist().index(label), at) for label, at in own.items())
    model.decision_ = replace(
        model.decision_,
        precision_curve=((0.95, shared),),
        label_floors=floors,
        whole_rows=model.decision_.multilabel,
    )
    return model

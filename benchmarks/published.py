"""NBSVM and Naive Bayes beside Wang and Manning's figures: `python -m benchmarks.published`."""

import numpy as np
from sklearn.model_selection import KFold, cross_val_score

import tallygram as tg
from benchmarks.common import print_markdown, read_part

SETS = ("mr", "subj", "cr", "mpqa")
# Quoted from Kim (2014), who gives Wang and Manning's (2012) results with bigrams.
MODELS = {
    "NBSVM": (tg.NBSVM(), (79.4, 93.2, 81.8, 86.3)),
    "Binarised Naive Bayes": (tg.NaiveBayes(variant="binarised"), (79.0, 93.6, 80.0, 86.3)),
}


def main() -> None:
    folds, rows = KFold(10, shuffle=True, random_state=0), []
    for name, (model, quoted) in MODELS.items():
        measured = [np.mean(cross_val_score(model, *read_part(s, "all"), cv=folds)) for s in SETS]
        rows += [[name, *(f"{100 * m:.1f}" for m in measured)], [f"{name}, quoted", *quoted]]
    print_markdown(["Plain ten-fold accuracy", *SETS], rows)


if __name__ == "__main__":
    main()

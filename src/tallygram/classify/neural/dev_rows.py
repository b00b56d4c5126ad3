"""The rows that a neural model stops early on."""

from tallygram.classify.data.dataset import Dataset
from tallygram.classify.neural.options import DescentOptions
from tallygram.classify.validation import EARLY_STOPPING


def split_off_dev(
    data: Dataset, dev: Dataset | None, options: DescentOptions
) -> tuple[Dataset, Dataset | None]:
    """The dev rows given, or else some of the data where early stopping needs them."""
    if dev is not None or not options.patience:
        return data, dev
    return EARLY_STOPPING.split(data, options.seed) or (data, None)

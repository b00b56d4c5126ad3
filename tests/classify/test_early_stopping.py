import pytest

from tallygram.classify.early_stopping import EarlyStopping

LOSSES = [0.9, 0.5, 0.6, 0.7, 0.8, 0.9]
ACCURACIES = [0.5, 0.7, 0.8, 0.8, 0.7, 0.7]


@pytest.mark.parametrize(
    ("patience", "by_accuracy", "best", "last"),
    [(2, False, 2, 4), (2, True, 3, 5), (0, False, 2, 6)],
)
def test_it_stops_after_the_patience_and_keeps_the_best(patience, by_accuracy, best, last):
    stopping = EarlyStopping(patience, by_accuracy)
    for loss, accuracy in zip(LOSSES, ACCURACIES, strict=True):
        stopping.record(dev_loss=loss, dev_accuracy=accuracy)
        if stopping.should_stop:
            break
    curves = {"dev_loss": LOSSES[:last], "dev_accuracy": ACCURACIES[:last]}
    assert stopping.summary() == {"curves": curves, "best_epoch": best}


def test_a_falling_loss_is_a_gain_although_the_accuracy_falls():
    stopping = EarlyStopping(1, by_accuracy=True)
    assert stopping.record(dev_loss=0.9, dev_accuracy=0.8)
    assert not stopping.record(dev_loss=0.5, dev_accuracy=0.7)
    assert not stopping.should_stop


def test_without_dev_rows_the_last_epoch_is_kept():
    stopping = EarlyStopping(1)
    assert all(stopping.record(train_loss=loss) for loss in LOSSES)
    assert (stopping.best_epoch, stopping.should_stop) == (6, False)

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from itertools import count, islice

import numpy as np
import pytest

import tallygram as tg
from tallygram.runtime.options import parse_size
from tallygram.runtime.parallel import ordered_map
from tests.classify.tickets import read_tickets


@pytest.mark.parametrize("threads", [1, 3])
def test_results_come_in_order_without_reading_far_ahead(threads):
    source = count()
    assert list(islice(ordered_map(lambda n: n * n, source, threads), 50)) == [
        n * n for n in range(50)
    ]
    assert next(source) <= 50 + 2 * threads


def test_an_error_in_a_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(ordered_map(lambda n: 1 / (n - 5), range(10), 2))


@pytest.fixture(scope="module")
def model():
    return tg.MaxEnt(threads=2).fit(*read_tickets())


def test_many_threads_share_one_model(model, tmp_path):
    texts = read_tickets()[0]
    model.save(tmp_path / "m.tgm")
    loaded = tg.load(tmp_path / "m.tgm")
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda text: loaded.predict_proba([text])[0], texts * 5))
    np.testing.assert_array_equal(found, model.predict_proba(texts * 5))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods()))
)
def test_worker_processes_predict_on_threads(model, method):
    texts = read_tickets()[0] * 30
    expected = model.predict_proba(texts)
    with multiprocessing.get_context(method).Pool(1) as pool:
        np.testing.assert_array_equal(
            pool.apply_async(model.predict_proba, [texts]).get(120), expected
        )


def test_sizes():
    sizes = ["2MB", "500M", "1.5 gb", "4KiB", 12]
    assert list(map(parse_size, sizes)) == [2_000_000, 500_000_000, 1_500_000_000, 4096, 12]

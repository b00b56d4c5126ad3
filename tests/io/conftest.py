import pytest

import tallygram as tg
from tests.io.samples import as_table, save


@pytest.fixture
def read(tmp_path):
    """Save rows under a name with this end, and read them."""

    def call(suffix, rows, **options):
        if suffix in (".csv", ".xlsx") and isinstance(rows[0], dict):
            rows = as_table(rows)
        return tg.read(save(tmp_path / f"export{suffix}", rows), **options)

    return call

import pytest

from tests.pages import browsers


@pytest.fixture(scope="package", params=["chromium", "firefox"])
def browser(request):
    """One of each serves every test here, since a browser takes seconds to start."""
    with getattr(browsers, request.param)() as browser:
        yield browser

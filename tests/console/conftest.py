import pytest

from support.console import browsing, running_console


@pytest.fixture
def page(machine):
    with running_console(machine) as url, browsing(url) as page:
        yield page
        assert page.locator("main img, main script").count() == 0

import pytest

from tests.driving import densedet, encoded, write_files
from tests.report.stores import AFTER, BEFORE, ODD, OPTIONS, OTHER


@pytest.fixture(scope="session")
def stores(tmp_path_factory):
    """An audit of two stores. North has two visits, and the later one is of two photos that overlap."""
    folder = tmp_path_factory.mktemp("stores")
    files = {
        "photos/North/2026-03-01/whole.jpg": encoded(BEFORE, quality=95),
        "photos/North/2026-03-08/left.jpg": encoded(AFTER.crop((0, 0, 750, AFTER.height)), quality=95),
        "photos/North/2026-03-08/right.jpg": encoded(AFTER.crop((290, 0, *AFTER.size)), quality=95),
        f"photos/{ODD}/2026-03-07/full.jpg": encoded(OTHER, quality=95),
        f"photos/{ODD}/2026-03-07/cut.jpg": encoded(OTHER)[:9000],
    }
    write_files(folder, files)
    densedet("audit", folder / "photos", "--out", folder / "audit", *OPTIONS)
    return folder


@pytest.fixture
def visit(browser):
    """Opens a report offline. The test fails if a script does, or if anything but a file is asked for."""
    faults = []

    def opened(folder, width=1366, **options):
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True, **options)
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
        page.goto((folder / "report.html").as_uri())
        return page

    yield opened
    for context in browser.contexts:
        context.close()
    assert not faults

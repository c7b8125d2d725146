"""`densedet review`, as a command and in a browser."""

import csv
import http.client
import json
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pyarrow.parquet as pq
import pytest

from tests.driving import densedet, encoded, finish, launch, refusal, write_files
from tests.jobs.visits import HOLED, slot
from tests.packs import shelf, write_shelves
from tests.retail.fixtures import unit

pytestmark = pytest.mark.slow

OPTIONS = ("--pattern", "{store}", "--workers", 0)
HOSTILE = '=<img src=x onerror="alert(1)">'


class Review:
    def __init__(self, run):
        self.run, self.process = run, launch("review", run)
        self.url = next(found[0] for line in self.process.stderr if (found := re.search(r"http://[^#]+", line)))
        self.address = urlsplit(self.url)

    def request(self, path, body=None, **headers):
        connection = http.client.HTTPConnection(self.address.netloc)
        path = path if path.startswith("/") else self.address.path + path
        connection.request("GET" if body is None else "POST", path, body and json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, response.read()

    def rows(self):
        return list(csv.DictReader((self.run / "corrections.csv").read_text("utf-8-sig").splitlines()))

    def end(self):
        self.process.send_signal(signal.SIGINT)
        return finish(self.process)


@pytest.fixture
def start():
    started = []
    yield lambda run: started.append(Review(run)) or started[-1]
    for each in started:
        each.process.kill()
        each.process.communicate()


@pytest.fixture
def tab(browser):
    """Opens a page of a review. The test fails if a script does, or if another host is asked."""
    faults = []

    def opened(review, place="review=sheet"):
        page = browser.new_page(viewport={"width": 1366, "height": 800})
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("request", lambda request: request.url.startswith((review.url, "data:")) or faults.append(request.url))
        page.goto(f"{review.url}#{place}")
        page.wait_for_selector(".decisions")
        return page

    yield opened
    for context in browser.contexts:
        context.close()
    assert not faults


def audited(tmp_path, *options):
    return densedet("audit", tmp_path / "images", "--out", tmp_path / "run", *OPTIONS, *options)


@pytest.fixture
def packs(tmp_path):
    write_shelves(tmp_path, {"a.jpg": shelf("tea " * 7, "tea tea " + "cola " * 5, "water water")})
    assert audited(tmp_path)["facings"] == 16
    return tmp_path / "run"


def shows(page, selector, text):
    page.locator(selector, has_text=re.compile(text)).last.wait_for()


def type_name(page, name):
    page.keyboard.press("n")
    page.keyboard.type(name)
    page.keyboard.press("Enter")


def products(run):
    return {
        row["product"]: row["facings"] for row in pq.read_table(run / "products.parquet").to_pylist() if row["product"]
    }


def test_a_catalogue_is_named_from_nothing_with_the_keyboard(packs, start, tab, tmp_path):
    page = tab(review := start(packs))
    assert page.locator(".crop").count() == 9
    for key in ("ArrowRight", "Space"):
        page.keyboard.press(key)
    type_name(page, "Tea")
    shows(page, ".named", "^56% named")  # the one that was left out is named by its likeness
    assert [(row["action"], row["value"]) for row in review.rows()] == [("name", "Tea")] * 8

    page.keyboard.press("s")
    chosen = page.locator('.crop[aria-pressed="true"]').count()
    type_name(page, HOSTILE)
    shows(page, ".undo", f"{chosen}.facings? named =<img")
    assert (0 < chosen < 5, review.rows()[-1]["value"]) == (True, f"'{HOSTILE}")

    page.keyboard.press("1")
    shows(page, ".named", "^100% named")
    page.keyboard.press("u")
    shows(page, ".named", "^88% named")
    page.keyboard.press("x")
    shows(page, ".figures", "^14.facings")
    page.locator("tr", has_text="<img").get_by_text("Rename or merge").click()
    page.keyboard.type("Cola 1/2 l")
    page.keyboard.press("Enter")
    shows(page, ".undo", "named Cola")
    page.click(".brand")
    shows(page, "a", "Cola 1/2 l")

    assert review.end() | {"corrections": "", "catalog": ""} == {
        "corrections": "",
        "catalog": "",
        "decisions": 4,
        "products": 2,
        "is_current": True,
    }
    assert products(packs) == {"Tea": 9, "Cola 1/2 l": 5}
    densedet("audit", tmp_path / "images", "--out", tmp_path / "other", "--catalog", packs / "catalog", *OPTIONS)
    assert products(tmp_path / "other") == products(packs)


def test_a_photo_is_corrected_and_each_correction_taken_back(tmp_path, start, tab):
    photo = unit(HOLED)
    write_files(tmp_path / "images", {"a.jpg": encoded(photo, quality=95)})
    audited(tmp_path)
    page = tab(review := start(tmp_path / "run"), "photo=a.jpg")
    page.wait_for_selector(".editing polygon")

    def point(x, y):
        frame = page.locator(".editing svg").bounding_box()
        return frame["x"] + x * frame["width"] / photo.width, frame["y"] + y * frame["height"] / photo.height

    def choose(box):
        page.mouse.click(*point((box[0] + box[2]) / 2, (box[1] + box[3]) / 2))

    def draw(key, box):
        page.keyboard.press(key)
        page.mouse.move(*point(*box[:2]))
        page.mouse.down()
        page.mouse.move(*point(*box[2:]), steps=2)
        page.mouse.up()

    def figures(facings, gaps):
        shows(page, "dialog .figures:not(.stale)", f"^{facings}.facings · {gaps}.gap")

    choose(slot(0, 0))
    page.keyboard.press("x")
    figures(75, 1)
    draw("g", slot(0, 0))
    figures(75, 2)
    choose(slot(1, 9))
    page.keyboard.press("x")
    figures(75, 1)
    draw("p", slot(1, 9))
    figures(76, 1)
    type_name(page, "Tea")
    shows(page, "aside .counts", "^Tea")
    draw("i", [*slot(2, 0)[:2], *slot(3, 19)[2:]])
    figures(36, 1)
    assert [row["action"] for row in review.rows()] == [
        "not_product",
        "add_gap",
        "not_gap",
        "add_product",
        "name",
        "ignore",
    ]
    assert [
        row["product"] for row in pq.read_table(review.run / "detections.parquet").to_pylist() if row["decided"]
    ] == ["Tea"]

    page.locator("aside tr", has_text="a region ignored").get_by_text("Take back").click()
    figures(76, 1)
    for left in range(4, -1, -1):
        page.keyboard.press("Control+z")
        shows(page, "dialog .decisions", f"^{left}.decision")
    figures(76, 1)
    assert review.rows() == []


def test_unsure_gaps_and_doubtful_links_are_asked(tmp_path, start, tab, monkeypatch):
    """The review's process finds the stored links and gaps as they are made doubtful here."""
    monkeypatch.setattr("densedet.multiview.pairs.is_proven", lambda *_, **__: False)
    monkeypatch.setattr("densedet.retail.shelves.survey.gap_probability", lambda emptiness, *_: 0.6 * (emptiness > 0.9))
    photo = unit(HOLED)
    views = {"left.jpg": photo.crop((0, 0, 750, photo.height)), "right.jpg": photo.crop((290, 0, *photo.size))}
    write_files(tmp_path / "images", {name: encoded(view, quality=95) for name, view in views.items()})
    densedet("audit", tmp_path / "images", "--out", tmp_path / "run", "--workers", 0)
    page = tab(review := start(tmp_path / "run"), "review=link")
    for key, action in (("n", "other_shelves"), ("y", "same_shelves")):
        shows(page, "h2", "same shelves")
        page.keyboard.press(key)
        shows(page, "h2", "Nothing is left")
        assert [row["action"] for row in review.rows()] == [action]
        if key == "n":
            page.keyboard.press("u")
    shows(page, ".figures:not(.stale)", "^76.facings · 1.gap")
    page.get_by_text("Unsure gaps").click()
    shows(page, "h2", "missing here")
    page.keyboard.press("y")
    shows(page, ".undo", "a gap")
    review.end()
    assert [row["confidence"] for row in pq.read_table(review.run / "gaps.parquet").to_pylist()] == [1]


def test_two_tabs_an_audit_meanwhile_and_a_kill_lose_nothing(packs, start, tab, tmp_path):
    mine = "Checked by Ann;;;;;;;\nImage;X1;Y1;X2;Y2;Action;Value;Why\ngone.jpg;1,5;1;9;9;Not product;;a label\n"
    (packs / "corrections.csv").write_text(mine)
    first, second = tab(review := start(packs)), tab(review)
    shows(first, "td", "the audit has no photo gone.jpg")
    type_name(first, "Tea")
    shows(second, ".undo", "named Tea")
    rows = [{"image": "a.jpg", "action": "add_gap", "box": [600, 200 + 9 * n, 700, 208 + 9 * n]} for n in range(8)]
    meanwhile = launch("audit", tmp_path / "images", "--out", packs, *OPTIONS)
    with ThreadPoolExecutor(8) as pool:
        assert {status for status, _ in pool.map(lambda row: review.request("decide", {"rows": [row]}), rows)} == {200}
    assert finish(meanwhile)["complete"]
    shows(second, ".decisions", "^10.decisions")
    type_name(second, "Cola")
    shows(second, ".undo", "named Cola")
    review.process.kill()
    shows(second, "[role=alert]", "The review has ended")

    third = tab(review := start(packs))
    shows(third, ".decisions", "^11.decisions")
    assert products(packs) == {"Tea": 9, "Cola": 5}
    third.keyboard.press("u")
    shows(third, ".undo", "a gap")
    review.end()
    lines = (packs / "corrections.csv").read_text().splitlines()
    assert ([line.rstrip(";") for line in lines[:3:2]], len(lines)) == (
        ["Checked by Ann", mine.splitlines()[2]],
        3 + 9 + 8,
    )
    assert [each.name for each in (packs / "catalog").iterdir() if each.is_dir()] == ["Tea"]


def test_only_its_own_page_gets_only_the_reports_files(packs, start):
    (packs.parent / "secret.txt").write_text("mine")
    review = start(packs)
    (packs / "report_files" / "link.txt").symlink_to(packs.parent / "secret.txt")
    picture = next((packs / "report_files" / "pictures").glob("*.jpg")).relative_to(packs)
    assert {
        review.request(path)[0] for path in ("", "state", "audit.xlsx", str(picture), "crop?image=a.jpg&side=99")
    } == {200}

    said = {"rows": [{"image": "a.jpg", "action": "ignore", "box": [0, 0, 99, 99]}]}
    refused = [
        review.request("/"),
        review.request("/wrong/decide", said),
        review.request("decide", said, Origin="http://shop.example"),
        review.request("decide", said, Origin="null"),
        review.request("state", Host=f"shop.example:{review.address.port}"),
    ]
    assert {status for status, _ in refused} == {403}
    hidden = (
        "store/job.json",
        "report_files/link.txt",
        "report_files/%2e%2e/%2e%2e/secret.txt",
        "crop?image=../secret.txt&side=9",
    )
    assert {review.request(path)[0] for path in hidden} == {404}
    for change in ({"image": "other.jpg"}, {"box": [9, 9, 1, 1]}, {"action": "name"}, {"action": "delete"}):
        assert review.request("decide", {"rows": [said["rows"][0] | change]})[0] == 400
    assert (review.address.hostname, review.rows()) == ("127.0.0.1", [])


def test_it_takes_in_an_edit_of_the_file_and_says_what_is_wrong_with_one(packs, start, tab):
    page = tab(review := start(packs))
    with (packs / "corrections.csv").open("a") as file:
        file.write("a.jpg,30,40,110,160,not_product\n")
    shows(page, ".figures:not(.stale)", "^15.facings")
    with (packs / "corrections.csv").open("a") as file:
        file.write("a.jpg,30,40,110,160,remove\n")
    shows(page, "[role=alert]", "line 3: 'remove' is no action")
    assert review.request("decide", {"undo": "any"})[0] == 400
    assert len(review.rows()) == 2


def test_what_is_no_audit_of_this_release_is_refused(packs, scenes, clean_run):
    assert "is no audit" in refusal("review", scenes / "run")
    assert "offers no lock" in refusal("review", "s3://bucket/run")
    shutil.move(packs / "store" / "job.json", packs.parent)
    assert "once more" in refusal("review", packs)

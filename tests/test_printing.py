"""The reports in Chromium, on a telephone and on paper."""

import io
import re

import numpy as np
import pandas as pd
import pytest
from pypdf import PdfReader

from benchmarks.browser import chromium
from sdn_guard.cli.main import main
from tests.test_lab_report import experiment_of, flooded, html_of, logged
from tests.test_lab_scoring import outage

A4_WIDTH, A4_HEIGHT = 672, 1001  # pixels, within the margins
# Whatever reaches past the window's right edge, unless it scrolls within a box that does not.
TOO_WIDE = """[...document.querySelectorAll('svg, table, pre, dd, p, h1, h2')]
    .filter(each => getComputedStyle(each.parentElement ?? each).overflowX !== 'auto')
    .filter(each => each.getBoundingClientRect().right > innerWidth + 1
                 || each.scrollWidth > each.clientWidth + 1)
    .map(each => each.outerHTML.slice(0, 200))"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Holds wide tables, long names and a large tree."""
    folder, draw = tmp_path_factory.mktemp("pages"), np.random.default_rng(0)
    rows, model = folder / f"{'rows' * 30}.csv", str(folder / "model.json")
    data = pd.DataFrame(draw.random((200, 2)), columns=["a", "a_long_name" * 5])
    data.assign(label=draw.choice(["benign", "syn", "flood" * 12], 200)).to_csv(rows, index=False)
    detectors = ["--detector", ",".join(["cart", *["svm"] * 13]), "--folds", "2"]
    main(["evaluate", str(rows), *detectors, "--report", str(folder / "evaluation.html")])
    main(["train", str(rows), "--detector", "cart", "-o", model])
    main(["explain", model, "--svg", str(folder / "tree.svg")])
    log = logged(2.2, "LIMITED") + logged(2.5, "BLOCKED")
    runs = (flooded(2.2 + seed / 10, seed, log=log, **outage("nginx")) for seed in range(8))
    (folder / "lab.html").write_text(html_of(experiment_of(*runs)))
    return folder


@pytest.mark.parametrize(
    ("name", "media", "width"),
    [
        *((name, "print", A4_WIDTH) for name in ("evaluation.html", "lab.html", "tree.svg")),
        *((name, "screen", 390) for name in ("evaluation.html", "lab.html")),
    ],
)
def test_nothing_is_cut_off_at_the_side(browser, folder, name, media, width):
    page = browser.new_page(viewport={"width": width, "height": 900})
    page.emulate_media(media=media)
    page.goto((folder / name).as_uri())
    assert page.evaluate(TOO_WIDE) == []


@pytest.mark.parametrize("name", ["evaluation.html", "lab.html"])
def test_a_figure_and_its_caption_are_printed_on_one_sheet(browser, folder, name):
    page = browser.new_page(viewport={"width": A4_WIDTH, "height": A4_HEIGHT})
    page.emulate_media(media="print")
    page.goto((folder / name).as_uri())
    # Leave room on the first figure's sheet for its drawing, and not for its caption.
    room = page.locator("figure svg").first.bounding_box()["height"] + 6
    spacer = f'<div style="break-before: page; height: {A4_HEIGHT - room}px"></div>'
    page.add_style_tag(content="figure { margin: 0 }")
    page.locator("figure").first.evaluate(
        "(f, s) => f.insertAdjacentHTML('beforebegin', s)", spacer
    )
    count = page.evaluate("""[...document.querySelectorAll('figure svg')].map((svg, at) =>
        svg.insertAdjacentHTML('beforeend', `<text x="9" y="20">Top ${at + 1}.</text>`)).length""")
    sheets = [each.extract_text() for each in PdfReader(io.BytesIO(page.pdf(format="A4"))).pages]
    tops, captions = (
        [re.findall(rf"{word}\s*(\d+)\s*\.", sheet) for sheet in sheets]
        for word in (r"T\s*op", "Figure")
    )
    assert sum(map(len, captions)) == count > 2
    assert tops == captions


def test_a_figure_can_be_saved(browser, folder):
    page = browser.new_page()
    page.goto((folder / "lab.html").as_uri())
    with page.expect_download() as download:
        page.get_by_role("link", name="Save as SVG").first.click()
    assert "attack, packets/s" in download.value.path().read_text()

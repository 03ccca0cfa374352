"""The report, in a real Chromium."""

import shutil

import pytest
from helpers import BOXES, exact, painted, run, save
from playwright.sync_api import sync_playwright

import mrff_geo

HOSTILE = (
    """"><script>document.title='owned'</script><img src=x onerror="document.title=1">{{7*7}}"""
)


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


def opened(browser, path):
    page, requests = browser.new_context(offline=True).new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    return page


def centre_is_red(page):
    return page.evaluate(
        """() => { const paper = new OffscreenCanvas(160, 160).getContext('2d');
        paper.drawImage(document.querySelector('figure img'), 0, 0);
        return paper.getImageData(80, 80, 1, 1).data[0] > 200 }"""
    )


def test_hostile_names_and_moved_scenes(browser, tmp_path):
    scene = save(tmp_path / f"{HOSTILE.replace('/', '')}.tif", painted(BOXES))
    mrff_geo.detect(scene, result := tmp_path / "<b>.gpkg", model=exact(name=HOSTILE))
    assert run("report", result, "-o", tmp_path / "a.html").exit_code == 0
    page = opened(browser, tmp_path / "a.html")
    assert page.title() == "<b>.gpkg: mrff-geo report"
    assert page.locator("script, b, img[onerror]").count() == 0
    assert page.locator("#classes td").all_inner_texts()[:2] == [HOSTILE, "5"]
    assert page.locator("figure").count() == 5
    assert centre_is_red(page)

    (tmp_path / "moved").mkdir()
    shutil.move(scene, tmp_path / "moved")
    for imagery in (None, tmp_path / "moved"):
        mrff_geo.report(result, tmp_path / "a.html", imagery=imagery, overwrite=True)
        page = opened(browser, tmp_path / "a.html")
        assert ("was not found" in page.inner_text("body")) == (imagery is None)
        assert centre_is_red(page) == (imagery is not None)


@pytest.mark.parametrize("pixels", [painted([]), 0 * painted([])])
def test_a_result_with_nothing_in_it(browser, tmp_path, pixels):
    mrff_geo.detect(save(tmp_path / "a.tif", pixels), tmp_path / "a.gpkg", model=exact())
    mrff_geo.report(tmp_path / "a.gpkg", tmp_path / "a.html")
    assert "Searched for and not found: thing" in opened(browser, tmp_path / "a.html").inner_text(
        "body"
    )

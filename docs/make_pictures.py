"""Remake the manual's pictures from the demo's report. Needs Chromium on PATH, and the package playwright."""

import argparse
import io
import shutil
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from benchmarks.report import BROWSER_FLAGS

FOLDER = Path(__file__).parent / "pictures"
WIDTH, MARGIN, COLOURS = 1000, 6, 128
# Each picture runs from the top of one element of the report to the bottom of another.
PICTURES = {
    "summary": ("#summary h1", "#opening"),
    "composition": ("#composition figure", "#composition figure"),
    "patient": ("#sample-name", "#sample-calls"),
    "markers": ("#marker-tally", "#sample-markers"),
    "groups": ("#groups figure", "#groups figure"),
}


def picture(page: Page, first: str, last: str) -> Image.Image:
    top, bottom = (page.locator(selector).first.bounding_box() for selector in (first, last))
    y, height = top["y"] + page.evaluate("scrollY") - MARGIN, bottom["y"] + bottom["height"] - top["y"] + 2 * MARGIN
    png = page.screenshot(clip={"x": 0, "y": y, "width": WIDTH, "height": height}, full_page=True)
    return Image.open(io.BytesIO(png)).convert("RGB").quantize(COLOURS, Image.Quantize.FASTOCTREE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("demo", type=Path, help="the folder that `cytosift demo` made")
    report = parser.parse_args().demo.resolve() / "results/report.html"
    FOLDER.mkdir(exist_ok=True)
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=BROWSER_FLAGS)
        page = browser.new_page(viewport={"width": WIDTH, "height": 800}, device_scale_factor=1.5)
        page.goto(f"{report.as_uri()}#sample=pregnant_1")
        page.evaluate("document.querySelector('nav').style.display = 'none'; document.activeElement.blur()")
        for name, elements in PICTURES.items():
            picture(page, *elements).save(FOLDER / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main()

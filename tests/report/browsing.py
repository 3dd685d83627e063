"""Reading a report in a browser."""

import re


def visit(browser, folder):
    """Yield the open page, and then check that it asked for nothing else and met no error."""
    address, requests, complaints = (folder / "report.html").as_uri(), [], []
    page = browser.new_page()
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", complaints.append)
    page.goto(address)
    yield page
    assert {url.split("#")[0] for url in requests if not url.startswith("data:")} == {address}
    assert complaints == []


def column(page, table, position):
    return page.locator(f"{table} tbody td:nth-child({position})").all_text_contents()


def printed(page, button=None):
    """The text of each sheet, having checked that the PDF has one A4 page for each and that none overflows."""
    page.evaluate("""() => {
        window.print = () => {};
        addEventListener("beforeprint", () => (window.seen = [...document.querySelectorAll(".sheet")].map(
            (sheet) => sheet.scrollHeight > sheet.clientHeight + 1 ? "overflows" : sheet.innerText)), {once: true});
    }""")
    if button:
        page.click(button)
    pdf = page.pdf(prefer_css_page_size=True)
    sheets = page.evaluate("seen")
    sizes = re.findall(rb"/MediaBox \[0 0 (\d+)\S* (\d+)", pdf)
    assert sizes == [(b"594", b"841")] * len(sheets) and "overflows" not in sheets
    return sheets

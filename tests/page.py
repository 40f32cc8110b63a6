"""What an operator does with the dashboard, in Playwright's terms."""

from playwright.sync_api import expect


def open_tab(page, name):
    page.locator("#tabs").get_by_text(name, exact=True).click()


def rows(page):
    return page.locator("#rows tr:not(.gone)")


def row_of(page, source):
    return rows(page).filter(has=page.locator(f"b:text-is('{source}')")).first


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def fill_in(page, **fields):
    labels = {"subject": "Address or prefix", "amount": "For", "note": "Note"}
    if unit := fields.pop("unit", None):
        page.get_by_label("Unit").select_option(unit)
    for name, value in fields.items():
        page.locator("#dialog label", has_text=labels[name]).locator("input").first.fill(value)


def confirm(page):
    """And take the pointer away, so that no list is held in place."""
    page.click("#confirm")
    expect(page.locator("#dialog")).to_be_hidden()
    page.mouse.move(0, 0)


def act(page, within, name, **fields):
    button(within, name).click()
    fill_in(page, **fields)
    confirm(page)


def headline(page):
    return expect(page.locator("#headline"))


def headlines_from_now(page):
    """Gives a function that lists every headline shown since."""
    page.evaluate("""() => {
        const headline = document.getElementById("headline");
        window.headlines = [];
        const note = () => headlines.push(headline.textContent);
        new MutationObserver(note).observe(headline, { childList: true });
    }""")
    return lambda: page.evaluate("headlines")

"""Assertions that every HTML page must pass. `page` is a Playwright page from `open_page`."""

VIEWPORT_WIDTHS = (360, 820, 1280)
DARK_TEXT_COLOUR, LIGHT_TEXT_COLOUR = "rgb(154, 165, 181)", "rgb(93, 104, 120)"

# Every text node with a digit must lie within the viewport and within each clipping ancestor.
_FIND_CLIPPED_NUMBERS = """() => {
  const clipped = [];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode, parent = node.parentElement;
    if (!/\\d/.test(node.data) || !parent.checkVisibility()) continue;
    if (parent.closest("option, #js-plotly-tester")) continue;
    const range = document.createRange();
    range.selectNodeContents(node);
    const box = range.getBoundingClientRect();
    for (let ancestor = parent; ancestor; ancestor = ancestor.parentElement) {
      const isBoundary = ancestor.matches("html, .tile, .card")
        || getComputedStyle(ancestor).overflowX !== "visible";
      const bounds = ancestor.getBoundingClientRect();
      if (isBoundary && box.width && (box.left < bounds.left - 1 || box.right > bounds.right + 1)) {
        clipped.push(node.data.trim());
        break;
      }
    }
    if (parent.matches("td.number, .tile .value") && /^[\\d,.%]+$/.test(node.data)
        && range.getClientRects().length > 1) clipped.push(node.data);
  }
  return clipped;
}"""
_ARE_CHARTS_RESIZED = """() => [...document.querySelectorAll(".js-plotly-plot")].every((chart) =>
  !chart.checkVisibility() || Math.abs(chart._fullLayout.width - chart.clientWidth) <= 1)"""
_GET_CHART_HEIGHTS = """() => [...document.querySelectorAll(".js-plotly-plot")]
  .filter((chart) => chart.checkVisibility()).map((chart) => chart.clientHeight)"""
_IS_FOCUS_COVERED = """() => {
  const focused = document.activeElement, box = focused.getBoundingClientRect();
  return [...document.querySelectorAll("main > *")].some((bar) => {
    const barBox = bar.getBoundingClientRect();
    return getComputedStyle(bar).position === "sticky" && !bar.contains(focused)
      && focused !== document.body && box.top < barBox.bottom - 1 && box.bottom > barBox.top;
  });
}"""
_GET_CHARTED_VALUES = """(chart) => chart.data.flatMap((trace) =>
  [...trace[trace.orientation === "h" ? "x" : "y"]].map((value) => value.toLocaleString("en")))"""


def assert_page_is_accessible(page):
    """Run all four assertions. The page is left 1,280 px wide with its data tables open."""
    assert_charts_follow_colour_scheme(page)
    assert_charted_values_are_keyboard_accessible(page)
    assert_no_number_is_clipped(page)
    assert_focus_is_never_covered(page)


def assert_no_number_is_clipped(page):
    for width in VIEWPORT_WIDTHS:
        page.set_viewport_size({"width": width, "height": 800})
        page.wait_for_function(_ARE_CHARTS_RESIZED)
        page.evaluate("() => new Promise((resolve) => requestAnimationFrame(resolve))")
        heights = page.evaluate(_GET_CHART_HEIGHTS)
        assert min(heights) >= 100, f"chart heights at {width} px: {heights}"
        clipped_numbers = page.evaluate(_FIND_CLIPPED_NUMBERS)
        assert clipped_numbers == [], f"clipped at {width} px: {clipped_numbers}"
        page_width = page.evaluate("() => document.documentElement.scrollWidth")
        assert page_width <= width, f"the page is {page_width} px wide at {width} px"


def assert_charts_follow_colour_scheme(page):
    for scheme, expected_colour in (("dark", DARK_TEXT_COLOUR), ("light", LIGHT_TEXT_COLOUR)):
        page.emulate_media(color_scheme=scheme)
        page.wait_for_function(
            """(colour) => {
              const labels = [...document.querySelectorAll(".xtick text, .ytick text")];
              return labels.length && labels.every((label) => label.style.fill === colour);
            }""",
            arg=expected_colour,
        )


def assert_charted_values_are_keyboard_accessible(page):
    charts = page.locator(".js-plotly-plot:visible").all()
    assert charts, "the page has no chart"
    for chart in charts:
        details = chart.locator("xpath=following-sibling::details[1]")
        if details.get_attribute("open") is None:
            details.locator("summary").press("Enter")
        cells = details.locator("td:not(:first-child)").all_inner_texts()
        assert sorted(filter(None, cells)) == sorted(chart.evaluate(_GET_CHARTED_VALUES))


def assert_focus_is_never_covered(page, max_tab_count=40):
    """Move the focus backwards from the last control, which scrolls controls up to a sticky bar."""
    page.set_viewport_size({"width": 1280, "height": 500})
    page.locator("main :is(a, button, select, summary):visible").last.focus()
    for _ in range(max_tab_count):
        page.keyboard.press("Shift+Tab")
        assert not page.evaluate(_IS_FOCUS_COVERED), page.evaluate(
            "() => `covered by a sticky bar: ${document.activeElement.outerHTML.slice(0, 200)}`"
        )

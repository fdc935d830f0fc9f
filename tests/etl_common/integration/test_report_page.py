import pytest

from etl_common.report import build_bar_chart, write_page
from tests.support import pages

TEMPLATE = """
{% extends "page.html" %}
{% from "parts.html" import card, chart, table, tile %}
{% block title %}Test page{% endblock %}
{% block style %}#bar { position: sticky; top: 0; z-index: 2; height: 90px; }{% endblock %}
{% block content %}
<form id="bar" class="card wide"><input aria-label="Search"></form>
<div class="tiles">{{ tile("Rows", 123456789012) }}{{ tile("Files", 8622) }}</div>
{{ chart("Plays", figure) }}{{ chart("Long labels", horizontal_figure) }}
{% call card("Songs") %}{{ table(["Song", "Plays"], [["x" * 90, 8622]]) }}{% endcall %}
{% call card("Wide") %}{{ table("abcdefgh" | list, [[1234567] * 8] * 30) }}{% endcall %}
{% call card("Links", wide=true) %}
{% for index in range(30) %}<p><a href="#{{ index }}">Link {{ index }}</a></p>{% endfor %}
{% endcall %}
{% endblock %}
"""


@pytest.fixture
def page(tmp_path, open_page):
    (tmp_path / "template.html").write_text(TEMPLATE)
    figure = build_bar_chart(["<b>R&B</b>", "Pop"], {"free": [8622, 0], "paid": [1.5, 7]})
    series = {"Light Green: 3.5 to 3.9": [1], "Gold: 4.5 to 5.0": [2]}
    horizontal_figure = build_bar_chart(["W" * 60], series, horizontal=True)
    write_page(
        tmp_path / "page.html",
        tmp_path / "template.html",
        figure=figure,
        horizontal_figure=horizontal_figure,
    )
    return open_page(tmp_path / "page.html")


def test_page_with_wide_content_is_accessible(page):
    pages.assert_page_is_accessible(page)
    assert page.locator(".chart-data td").all_inner_texts() == [
        *("<b>R&B</b>", "8,622", "1.5"),
        *("Pop", "0", "7"),
        *("W" * 60, "1", "2"),
    ]


def test_assertions_detect_clipped_numbers_and_covered_focus(page):
    page.add_style_tag(content="#bar { min-height: 200vh } table { min-width: 900px }")
    with pytest.raises(AssertionError, match="clipped at 360 px"):
        pages.assert_no_number_is_clipped(page)
    with pytest.raises(AssertionError, match="covered by a sticky bar"):
        pages.assert_focus_is_never_covered(page)

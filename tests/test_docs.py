"""The manual's `sh` blocks run in order in an empty directory; its links and options exist."""

import importlib
import os
import re
import subprocess

import click
import pytest

from tests.support import BIN, ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
PAGE_PATTERNS_BY_CLI_MODULE = {
    "zomato_etl.app.cli": ("zomato*.md",),
    "sparkify.cli": ("sparkify*.md",),
    "bing_news.cli": ("news*.md", "sentiment.md"),
    "barbeque.cli": ("bbq*.md",),
    "schema_consumer.cli": ("consumer*.md",),
}


def extract_commands(page):
    return "".join(re.findall(r"^```sh\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL))


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def list_options(command):
    """Return the spellings of each option of `command` and of its subcommands."""
    options = [
        option.opts + option.secondary_opts
        for option in command.params
        if isinstance(option, click.Option)
    ]
    for subcommand in getattr(command, "commands", {}).values():
        options += list_options(subcommand)
    return options


@pytest.mark.parametrize("page", list(filter(extract_commands, PAGES)), ids=lambda page: page.name)
def test_shell_blocks_succeed(page, tmp_path):
    result = subprocess.run(
        ["bash", "-e", "-c", extract_commands(page)],
        cwd=tmp_path,
        env={**os.environ, "PATH": f"{BIN}:{os.environ['PATH']}"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "Warning:" not in result.stderr


def test_relative_links_resolve():
    links = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    ]
    assert links
    assert [link for link in links if not link.exists()] == []


def test_link_anchors_exist():
    links = [
        (page.parent / target if target else page, anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text())
    ]
    assert links
    assert [(page.name, anchor) for page, anchor in links if anchor not in list_anchors(page)] == []


@pytest.mark.parametrize(("module_name", "patterns"), PAGE_PATTERNS_BY_CLI_MODULE.items())
def test_every_option_is_documented(module_name, patterns):
    pages = [page for name in (*patterns, "conventions.md") for page in ROOT.glob(f"docs/{name}")]
    documented_flags = set(re.findall(r"--[\w-]+", "".join(page.read_text() for page in pages)))
    options = list_options(importlib.import_module(module_name).main)
    assert len(options) > 10
    assert [flags for flags in options if documented_flags.isdisjoint(flags)] == []


def test_documented_test_cases_exist():
    source = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    test_names = re.findall(r"`(test_\w+)`", (ROOT / "docs/zomato_test_cases.md").read_text())
    assert test_names
    assert [name for name in test_names if f"def {name}(" not in source] == []

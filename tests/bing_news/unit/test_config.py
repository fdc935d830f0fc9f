import json

import pytest

from tests.bing_news.support import run_cli

CONFIG = """\
feeds = ["saved", { name = "Wire", url = "https://example.com/feed?key=${KEY}" }]
scorer = "vader"
complete_only = true

[topics]
Northwind = ["Northwind", "NWD Ltd"]
Fruit = { include = ["apple"], exclude = ["Apple Inc"] }
"""


def plan_run(config_path, *flags, env=None):
    return json.loads(
        run_cli("run", "--config", config_path, "--dry-run", "--json", *flags, env=env).stdout
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_paths_are_relative_to_the_file_and_dry_run_writes_nothing(tmp_path, encoding):
    (path := tmp_path / "news.toml").write_text(CONFIG, encoding, newline="\r\n")
    assert plan_run(path) == {
        "sources": [str(tmp_path / "saved"), "Wire"],
        "output": str(tmp_path / "news"),
        "mode": "merge",
        "complete_only": True,
        "scorer": "vader",
        "topics": ["Fruit", "Northwind"],
        "pending_pull_count": 0,
    }
    assert list(tmp_path.iterdir()) == [path]


def test_flags_and_environment_override_the_file(tmp_path):
    (path := tmp_path / "news.toml").write_text(CONFIG)
    flags = ["--no-complete-only", "--scorer=none", "--input", tmp_path / "other"]
    plan = plan_run(path, *flags, env={"BING_NEWS_OUTPUT": str(tmp_path / "elsewhere")})
    assert (plan["complete_only"], plan["scorer"]) == (False, "none")
    assert (plan["sources"], plan["output"]) == (
        [str(tmp_path / "other")],
        str(tmp_path / "elsewhere"),
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('feed = ["a"]', "unknown key 'feed'; the keys are complete_only, endpoint"),
        ('feeds = "a"', "Expected `array`, got `str` - at `$.feeds`"),
        ("feeds = [\n'a", "is not valid TOML"),
        ('[topics]\nA = ["a"]\nfeeds = ["a"]', "feeds is under [topics]"),
        ('[topics]\nA = [" "]', "topics.A needs at least one term"),
        ('[topics]\nA = { include = ["a"], except = ["b"] }', "unknown field `except`"),
        ('feeds = ["a"]\nnotify_urls = ["nonsense"]', "notify_urls is not an Apprise URL"),
        ('feeds = ["a"]\ntimeout = 0', "at `$.timeout`"),
    ],
)
def test_invalid_file_is_rejected_with_the_cause(tmp_path, text, message):
    (path := tmp_path / "news.toml").write_text(text)
    assert message in run_cli("run", "--config", path, exit_code=2).stderr

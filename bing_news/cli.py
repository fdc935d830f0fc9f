"""The `bing-news` command."""

import click

from bing_news.commands.queries import evaluate, export, sql, status
from bing_news.commands.removal import remove, restore
from bing_news.commands.steps import clean, dashboard, demo, pull, run, score
from etl_common.cli import CommandGroup, format_examples
from etl_common.process_setup import configure_native_libraries, reduce_garbage_collection


@click.group(
    cls=CommandGroup,
    extra="news",
    epilog=format_examples(
        "bing-news demo",
        "bing-news run --config news.toml",
        "bing-news run --input https://example.com/feed.rss --input saved/ --output news",
    ),
)
def main() -> None:
    """Monitor news feeds: a Delta table with sentiment, topics and stories, and a dashboard."""
    configure_native_libraries()
    reduce_garbage_collection()


for command in (
    *(run, pull, clean, score, dashboard, demo),
    *(status, sql, export, evaluate),
    *(remove, restore),
):
    main.add_command(command)

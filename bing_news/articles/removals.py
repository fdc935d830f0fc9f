"""The sources and articles that the user has removed, stored in `raw/removed.json`."""

import msgspec

from bing_news.articles.models import Article


class Removals(msgspec.Struct):
    """What stays out of the table. The field names are stored format.

    `sources` has source names and paths. `articles` keep their identity, so that later copies
    match them and are dropped. `is_applied` is false until the table has been changed.
    """

    sources: list[str] = []
    articles: list[Article] = []
    is_applied: bool = True

    def is_source_removed(self, name: str) -> bool:
        """Return whether `name` is a removed source, or a file under a removed directory."""
        return any(name == removed or name.startswith(f"{removed}/") for removed in self.sources)

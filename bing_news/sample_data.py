"""Generated articles in Bing's v7 form, for the demo and the benchmark. All are fictional."""

import math
import random
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from bing_news.articles.topics import Topic

SAMPLE_TOPICS = {
    "Ashmere": Topic(["Ashmere"]),
    "Hospitals": Topic(["hospital", "clinic", "nurses"]),
    "Jobs": Topic(["jobs", "staff"]),
    "Transport": Topic(["rail", "bus", "transit"], exclude=["shares"]),
}

_PAGE_SIZE = 100
_DAY_COUNT = 28
_PROVIDERS = (
    "Example Times",
    "Sample Herald",
    "Placeholder Post",
    "Demo Dispatch",
    "Mock Tribune",
    "Specimen Wire",
    "Trial & Error Weekly",
)
_TOWNS = (
    "Ashmere Brightwick Coldharbour Dunlow Eastvale Fernhollow Greyford Highmoor Ivybank "
    "Kestrelton Larchfield Millbrook Northwold Oakhaven Pinecrest Redmarsh Stonewick Thornby"
)
# For each category: two positive, two neutral and two negative headlines.
_HEADLINE_TEMPLATES = {
    "Business": (
        "{town} bakery chain celebrates strong profit and {n} new jobs",
        "Shares of {town} Rail surge {n}% after an excellent quarter",
        "{town} Bank schedules its annual meeting for day {n} of the fair",
        "{town} Foods moves {n} office staff to the east wing",
        "{town} mill cuts {n} jobs as losses deepen",
        "Fraud inquiry sends {town} Energy shares down {n}%",
    ),
    "Health": (
        "New therapy helps {n} patients recover at {town} clinic",
        "{town} nurses honoured for saving {n} lives",
        "{town} clinic lists {n} changes to its opening hours",
        "Survey asks {n} {town} households about breakfast",
        "Outbreak leaves {n} seriously ill in {town}",
        "{town} hospital crisis worsens as {n} operations are cancelled",
    ),
    "ScienceAndTechnology": (
        "{town} lab hails breakthrough that improves batteries by {n}%",
        "{n} {town} pupils win prize for a brilliant robot",
        "{town} observatory catalogues {n} more stars",
        "Version {n} of the {town} transit app is due in the autumn",
        "Hackers steal data from {n} {town} firms",
        "Network failure leaves {n} {town} schools in chaos",
    ),
    "Sports": (
        "{town} fans celebrate first title in {n} years",
        "{town} runner wins gold in a triumphant race of {n}",
        "{town} league publishes dates for {n} matches",
        "{town} rowing club names a squad of {n}",
        "Injury forces {town} captain out for {n} days",
        "{town} suffer worst defeat in {n} years",
    ),
    "World": (
        "{n} hikers rescued safe and well near {town}",
        "Peace deal brings hope to {town} after {n} months",
        "Delegates from {n} regions meet in {town}",
        "{town} council reviews {n} bus routes",
        "Floods destroy {n} homes in {town}",
        "{n} injured as violent storm hits {town}",
    ),
}


def write_samples(
    directory: Path, count: int, *, seed: int = 0, end: datetime | None = None
) -> None:
    """Write `count` articles as pages of 100, spread over the four weeks before `end`."""
    rng = random.Random(seed)
    end = end or datetime(2026, 3, 1, tzinfo=UTC)
    directory.mkdir(parents=True, exist_ok=True)
    for start in range(0, count, _PAGE_SIZE):
        numbers = range(start, min(start + _PAGE_SIZE, count))
        value = [_generate_article(rng, number, end) for number in numbers]
        page = {"_type": "News", "totalEstimatedMatches": count, "value": value}
        (directory / f"page_{start // _PAGE_SIZE:05}.json").write_bytes(msgspec.json.encode(page))


def _generate_article(rng: random.Random, number: int, end: datetime) -> dict[str, Any]:
    """Generate one article. As in real responses, some lack a category, a logo or an image."""
    category = rng.choice(list(_HEADLINE_TEMPLATES))
    town = rng.choice(_TOWNS.split())
    age = timedelta(seconds=rng.randrange(1, _DAY_COUNT * 86_400))
    # The share of positive headlines oscillates, so that the charts are not flat.
    positive_weight = 0.35 + 0.25 * math.cos(age.days / 3)
    weights = [positive_weight] * 2 + [0.3] * 2 + [0.7 - positive_weight] * 2
    (template,) = rng.choices(_HEADLINE_TEMPLATES[category], weights)
    title = template.format(town=town, n=rng.randint(3, 60))
    provider_index = min(rng.randrange(len(_PROVIDERS)), rng.randrange(len(_PROVIDERS) + 3))
    provider: dict[str, Any] = {"_type": "Organization", "name": _PROVIDERS[provider_index]}
    slug = "-".join(title.lower().split()[:3])
    article: dict[str, Any] = {
        "name": title,
        "url": f"https://news{provider_index}.example.com/{slug}/{number}",
        "description": f"This is generated story {number} from {town}, written to show how the "
        f"pipeline treats an article. The {provider['name']} does not exist, and neither "
        "do the events that it reports.",
        "about": [
            {
                "readLink": f"https://api.example.com/v7/entities/{rng.getrandbits(128):x}",
                "name": name,
            }
            for name in (town, category, _PROVIDERS[provider_index])
        ],
        "provider": [provider],
        "datePublished": f"{end - age:%Y-%m-%dT%H:%M:%S}.0000000Z",
    }
    if rng.random() < 0.85:
        article["category"] = category
    if rng.random() < 0.7:
        provider["image"] = {
            "thumbnail": {"contentUrl": f"https://example.com/logo/{provider_index}.png"}
        }
    if rng.random() < 0.8:
        image_url = f"https://example.com/th?id={rng.getrandbits(96):x}&pid=News"
        article["image"] = {"thumbnail": {"contentUrl": image_url, "width": 700, "height": 393}}
    return article

"""Fine-tune the default scorer: `python -m bing_news.sentiment.train SENTFIN.csv`.

SENTFIN.csv is SEntFiN 1.0 (Sinha, Kedas, Kumar and Malo; MIT licence) with the columns text and
label. The general headlines in data/ are model-written and model-labelled. Requires the
transformers extra.
"""

import csv
from pathlib import Path

import click
from safetensors.numpy import save

from bing_news.sentiment.base import DATA_DIRECTORY, LABELS
from bing_news.sentiment.dataset import read_examples
from bing_news.sentiment.embedding.fine_tuning import TrainingExample, train_adapter
from bing_news.sentiment.scorers.e5 import ADAPTER_PATH
from etl_common.cli import configure_logging
from etl_common.filesystem import write_atomically

HELD_OUT_ROW_COUNT = 1000
_VALENCE_BY_LABEL = {"negative": -2, "neutral": 0, "positive": 2}


def read_finance_examples(path: Path) -> list[TrainingExample]:
    """Return the rows of `path` without the first `HELD_OUT_ROW_COUNT` and their duplicates."""
    examples = read_examples(path)
    held_out_texts = {example.text.lower() for example in examples[:HELD_OUT_ROW_COUNT]}
    return [
        TrainingExample(text, LABELS.index(label), is_finance=True)
        for text, label in examples
        if text.lower() not in held_out_texts
    ]


def read_general_examples() -> list[TrainingExample]:
    """Return the packaged general headlines, each with a valence from -3 to 3."""
    valences = {
        text: _VALENCE_BY_LABEL[label]
        for text, label in read_examples(DATA_DIRECTORY / "general_headlines.csv")
    }
    with (DATA_DIRECTORY / "graded_headlines.csv").open(encoding="utf-8") as file:
        valences |= {row["text"]: int(row["valence"]) for row in csv.DictReader(file)}
    return [TrainingExample(text, valence, is_finance=False) for text, valence in valences.items()]


@click.command(help=__doc__)
@click.argument("sentfin", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), default=ADAPTER_PATH)
@click.option("--epochs", type=click.IntRange(1), default=2, show_default=True)
def main(sentfin: Path, output: Path, epochs: int) -> None:
    """Train the adapter and write it to `output`."""
    configure_logging("bing_news")
    tensors = train_adapter(read_finance_examples(sentfin) + read_general_examples(), epochs)
    with write_atomically(output) as temporary_path:
        temporary_path.write_bytes(save(tensors))


if __name__ == "__main__":
    main()

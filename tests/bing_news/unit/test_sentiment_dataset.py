import pytest

from bing_news.sentiment.dataset import read_examples
from etl_common.errors import PipelineError


@pytest.mark.parametrize(
    "content",
    [
        '\ufefftext,label\r\n"Up, up",positive\r\n\r\n,\r\n',
        "My headlines\n\nLabel;ID; Text \nPOSITIVE;1;Up, up\n",
        '"text"\t"label"\nUp, up\t Positive ',
    ],
)
def test_spreadsheet_variants_give_the_same_examples(tmp_path, content):
    (path := tmp_path / "rows.csv").write_bytes(content.encode())
    assert read_examples(path) == [("Up, up", "positive")]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (b"headline,mood\nA,neutral\n", "rows.csv:1: no header"),
        (b"text,label\n", "rows.csv: no rows"),
        (b"text,label\nA,neutral\nB,happy\n", "rows.csv:3: label 'happy'"),
        (b"text,label\nA, B,neutral\n", "rows.csv:2: too many columns"),
        (b"text,label\n,neutral\n", "rows.csv:2: text is empty"),
        (b"text,label\nCaf\xe9,neutral\n", 'save it as "CSV UTF-8"'),
    ],
)
def test_invalid_file_is_rejected_with_position_and_cause(tmp_path, content, expected_message):
    (path := tmp_path / "rows.csv").write_bytes(content)
    with pytest.raises(PipelineError, match=expected_message):
        read_examples(path)

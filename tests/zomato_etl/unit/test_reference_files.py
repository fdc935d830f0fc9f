"""The country file and the cuisine list."""

import openpyxl
import pytest

from etl_common.errors import PipelineError
from zomato_etl.app.parsing.countries import read_countries
from zomato_etl.app.parsing.cuisines import read_cuisines

COUNTRIES = {1: "India", 30: "Côte d'Ivoire"}


@pytest.mark.parametrize(
    "content",
    [
        "\ufeffCountry Code,Country\r\n1,India\r\n30,Côte d'Ivoire\r\n\r\n",
        "COUNTRY;country_code\nIndia;1\n;\n Côte d'Ivoire ;30\n",
        'Countries, 2019\n\ncountry code\tcountry\n1.0\t"India"\n30\tCôte d\'Ivoire\n1\tINDIA\n',
        "Country Code|Country\n1|India\n30|Co\u0302te d'Ivoire",
        "sep=;\rCountry Code;Country;\r1;India\u200b;\r30;Côte\xa0d'Ivoire;\r",
    ],
)
def test_country_file_variants_give_the_same_countries(tmp_path, content):
    (tmp_path / "c.csv").write_text(content, newline="")
    assert read_countries(tmp_path / "c.csv") == COUNTRIES


def test_country_workbook_replaces_a_missing_csv(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["Countries"], [], ["Country Code", "Country"], *COUNTRIES.items()):
        workbook.active.append(row)
    workbook.save(tmp_path / "c.xlsx")
    assert read_countries(tmp_path / "c.xlsx") == read_countries(tmp_path / "c.csv") == COUNTRIES


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Country Code,Country\n1,India\n1,Peru", "row 3: code 1 is both India and Peru"),
        ("Country Code,Country\none,India", "row 2: the code 'one'"),
        ("Country Code,Country\n1,Korea, South", "row 2: more cells"),
        ("1,India", "no header"),
    ],
)
def test_invalid_country_file_is_reported_with_its_row(tmp_path, content, message):
    (tmp_path / "c.csv").write_text(content)
    with pytest.raises(PipelineError, match=f"c.csv.*{message}"):
        read_countries(tmp_path / "c.csv")


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff# comment\r\nGOAN\r\nNorth Indian\r\n",
        '"# a, comment";\n"Goan";\n"North  Indian" ;\n;\n',
        "Goan\xa0|North\xa0Indian\r",
    ],
)
def test_cuisine_list_variants_give_the_same_names(tmp_path, content):
    (tmp_path / "c.txt").write_text(content, newline="")
    assert read_cuisines(tmp_path / "c.txt") == ["goan", "north indian"]

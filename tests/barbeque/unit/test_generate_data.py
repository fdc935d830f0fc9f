import sys

from tests.barbeque.support import build_date_options, read_sales, run_bbq
from tests.support import ROOT, run_command


def test_generator_script_is_deterministic(tmp_path):
    run_command(sys.executable, ROOT / "barbeque" / "generate_data.py", cwd=tmp_path)
    text = (tmp_path / "barbeque_sales.csv").read_text()
    assert text.startswith("id,brand_id,amount,_PARTITIONTIME\n")
    for seed in (0, 1):
        run_bbq("generate", "--seed", seed, "-o", tmp_path / "again.csv")
        assert ((tmp_path / "again.csv").read_text() == text) == (seed == 0)


def test_generator_applies_row_count_and_dates(tmp_path):
    run_bbq("generate", "--rows=50", *build_date_options(3, 6), "-o", tmp_path / "sales.csv")
    sales = read_sales(tmp_path / "sales.csv")
    assert list(sales["id"]) == list(range(1, 51))
    assert {day.day for day in sales["day"]} == {3, 4, 5}

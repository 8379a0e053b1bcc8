import csv
from pathlib import Path

import pytest

from trainers.report.spreadsheet import csv_bytes


def written(folder, *cells):
    (folder / "table.csv").write_bytes(csv_bytes(["path", "label"], [cells]))
    with (folder / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        assert file.readline() == "path,label\r\n"
        [row] = csv.reader(file, quoting=csv.QUOTE_NONNUMERIC)
    return row


@pytest.mark.parametrize("text", ["=1+1", "+a", "-a", "@SUM(1)", " =a", "\ta", "\ra", "\uff1d1"])
def test_text_that_starts_like_a_formula_gets_an_apostrophe(tmp_path, text):
    assert written(tmp_path, text, Path(text)) == [f"'{text}"] * 2


@pytest.mark.parametrize("text", ["007", "a=b", 'a","=1', "a\n=1", "قطة", "", "a;b"])
def test_other_text_and_numbers_come_back_as_they_were(tmp_path, text):
    assert written(tmp_path, text, -0.5) == [text, -0.5]


def test_excel_is_told_of_letters_beyond_ascii_and_a_broken_name_is_spelt_out(tmp_path):
    assert written(tmp_path, "café", "caf\udce9") == ["café", "caf\\udce9"]
    assert (tmp_path / "table.csv").read_bytes().startswith(b"\xef\xbb\xbf")

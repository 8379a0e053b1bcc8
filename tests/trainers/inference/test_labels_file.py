import pytest

from nin_keras.errors import InputError
from nin_keras.evaluation.matching import match_classes
from nin_keras.imagenet import imagenet_labels
from nin_keras.labels import Labels
from trainers.inference.labels_file import read_labels


@pytest.fixture
def read(tmp_path):
    def run(content):
        (tmp_path / "labels.txt").write_bytes(content)
        return read_labels(tmp_path / "labels.txt")

    return run


@pytest.mark.parametrize(
    "text", ["sea lion\n猫", "\ufeffsea lion\r\n猫\r\n", "sea lion\r猫\r", " sea lion\t\n猫\n\n \n"]
)
def test_a_file_as_any_editor_saves_it_gives_the_same_names(read, text):
    wide = text.removeprefix("\ufeff").encode("utf-16")
    assert read(text.encode()) == read(wide) == Labels.from_names(["sea lion", "猫"])


@pytest.mark.parametrize("separator", [" ", "  ", "\t", ":", ": ", ",", ";", ". ", ") ", " - "])
@pytest.mark.parametrize("numbers", ["0 1 2", "1 2 3", "00 01 02", "2 0 1", "3 2 1"])
def test_numbered_lines_are_named_and_ordered_by_their_numbers(read, caplog, separator, numbers):
    names = dict(zip(sorted(numbers.split()), ("sea lion", "7 Up", "4"), strict=True))
    text = "".join(f"{number}{separator}{names[number]}\n" for number in numbers.split())
    assert read(text.encode()).names == ("sea lion", "7 Up", "4")
    assert not caplog.text


@pytest.mark.parametrize("folders", [("bright", "dark"), ("0 bright", "1 dark")])
def test_a_numbered_line_matches_a_folder_with_its_number_or_without(read, folders):
    assert match_classes(Labels.from_names(folders), read(b"1 dark\n0 bright")) == {0: 0, 1: 1}


@pytest.mark.parametrize(
    ("names", "is_doubtful"),
    [
        (["7 Up", "Fanta"], False),
        (["7 Up", "100 Plus"], False),
        (list("0123456789"), False),
        (["2 euro", "1 euro"], False),
        (["0.5 kg", "1.5 l"], False),
        (["1_cat", "2_dog"], False),
        (["0 cat", "5 dog"], True),
        (["0 cat", "0 dog"], True),
        (sorted(f"{number} {name}" for number, name in enumerate("abcdefghijk")), True),
    ],
)
def test_names_that_start_with_a_number_stay_whole(read, caplog, names, is_doubtful):
    assert read("\n".join(names).encode()) == Labels.from_names(names)
    assert ("read as part of the names" in caplog.text) == is_doubtful


def test_wordnet_ids_are_kept_apart_from_their_names(read):
    known = imagenet_labels()
    lines = map(" ".join, zip(known.ids, known.names, strict=True))
    assert read("\n".join(lines).encode()) == known


def test_namesakes_get_ids_of_their_own(read):
    assert read(b"crane\ncrane") == Labels(("0", "1"), ("crane", "crane"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "Line 1 .* is empty"),
        (b"cat\n\ndog", "Line 2 .* is empty"),
        ("cat\ndog".encode("utf-16-le"), "not UTF-8"),
        ("café\nthé".encode("cp1252"), "not UTF-8"),
    ],
)
def test_what_could_be_misread_is_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)

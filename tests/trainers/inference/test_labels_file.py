import pytest

from nin_keras.errors import InputError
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
    assert read(text.encode()) == Labels.from_names(["sea lion", "猫"])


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
        ("cat\ndog".encode("utf-16"), "not UTF-8"),
        ("café\nthé".encode("cp1252"), "not UTF-8"),
    ],
)
def test_what_could_be_misread_is_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)

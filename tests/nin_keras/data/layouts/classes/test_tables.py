import re
import unicodedata

import pytest

from nin_keras.data import load_dataset
from nin_keras.errors import InputError

EXPECTED = {"pets/a 1.jpg": "cat", "pets/b,2.jpg": "chat, noir", "pets/été.jpg": "dög"}
CLEAN = 'path,label\npets/a 1.jpg,cat\n"pets/b,2.jpg","chat, noir"\npets/été.jpg,dög\n'
TABS = "path\tlabel\n" + "".join(f"{path}\t{label}\n" for path, label in EXPECTED.items())
BODY = CLEAN.partition("\n")[2]


@pytest.fixture(scope="module")
def root(tmp_path_factory, write_photos):
    return write_photos(tmp_path_factory.mktemp("listed"), *EXPECTED)


@pytest.fixture
def load(root):
    def run(text, encoding="utf-8"):
        (root / "list.csv").write_bytes(text.encode(encoding))
        return load_dataset(root / "list.csv", validation_fraction=None)

    return run


FORMS = {
    "clean": CLEAN,
    "tabs": TABS,
    "semicolons": TABS.replace("\t", ";"),
    "excel hint": "sep=;\n" + TABS.replace("\t", ";"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "backslashes": CLEAN.replace("pets/", ".\\pets\\"),
    "other letter case": CLEAN.replace("pets/a 1.jpg", "Pets/A 1.JPG"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "title": "My pets, by image; 2024\n,\n\n" + CLEAN,
    "empty rows and columns": "".join(f",{line},,\n,,,\n\n" for line in CLEAN.splitlines()),
    "header case": " File Name , CLASS\n" + BODY,
    "spaces": CLEAN.replace(",cat", " , cat ").replace('","', '", "'),
    "no header": BODY,
    "title and no header": "My pets\n" + BODY,
    "foreign header": "Datei,Klasse\n" + BODY,
    "joined files": CLEAN + CLEAN,
    "more columns": "\tlabel\tnote\tpath\n"
    + "".join(f'0\t{label}\t"two\nlines"\t{path}\n' for path, label in reversed(EXPECTED.items())),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_way_of_saving_gives_the_same_data(load, root, contents, form):
    dataset = load(FORMS[form])
    assert contents(dataset, root) == ({}, EXPECTED)
    assert (dataset.fingerprint, dataset.left_out) == (load(CLEAN).fingerprint, ())


def test_excels_unicode_text(load, root, contents):
    assert contents(load(TABS, "utf-16"), root) == ({}, EXPECTED)


def test_caffes_list(root, contents):
    (root / "list.txt").write_text("pets/été.jpg 3\npets/b,2.jpg 1\n", "utf-8")
    found = contents(load_dataset(root / "list.txt"), root)
    assert found == ({"pets/été.jpg": "3", "pets/b,2.jpg": "1"}, {})


def test_a_list_and_folders_of_the_same_photos_agree(tmp_path, write_photos):
    names = [f"{side}/{c}/{n}.jpg" for side in ("val", "train") for c in "ba" for n in range(3)]
    write_photos(tmp_path / "data", *names)
    rows = [f"{tmp_path}/data/{n},{n.split('/')[1]},{n.split('/')[0].title()}\n" for n in names]
    (tmp_path / "list.csv").write_text("path,label,split\n" + "".join(rows))
    listed, in_folders = load_dataset(tmp_path / "list.csv"), load_dataset(tmp_path / "data")
    assert listed.fingerprint == in_folders.fingerprint


def test_rows_without_a_label_or_a_path_are_reported(load, root):
    assert sorted(map(str, load(CLEAN + "pets/x.jpg,\n,cat\npets/y.jpg,#N/A\n").left_out)) == [
        f"{root}/list.csv, line 5: 'pets/x.jpg' has no label",
        f"{root}/list.csv, line 6: 'cat' has no path",
        f"{root}/list.csv, line 7: 'pets/y.jpg' has no label",
    ]


@pytest.mark.parametrize(
    ("labels", "classes", "warning"),
    [
        ("1.0 2.0 1", "1 2", None),
        ("1.0 1.5 -1.5", "-1.5 1.0 1.5", None),
        ("007 cat dog", "007 cat dog", None),
        ("cat CAT dog", "cat dog", "only in case.*\n  'CAT' into 'cat'"),
        ("cat cat. ｃａｔ", "cat cat.", "almost alike.*'cat', 'cat.'"),
        ("1 1E+00 2", "1 1E+00 2", "almost alike"),
        ("cat dog NaN", "NaN cat dog", "missing value.*: 'NaN'"),
        ("#1 #cat #FFF", "#1 #FFF #cat", None),
        ("a,b c d", "a,b c d", None),
        ("a|b c d", "a|b c d", None),
        ("1 2 unsure", "1 2 unsure", "missing value.*: 'unsure'"),
    ],
)
def test_labels_that_look_like_slips_are_kept_and_named(load, caplog, labels, classes, warning):
    rows = zip(EXPECTED, labels.split(), strict=True)

    dataset = load("path;label\n" + "".join(f"{path};{label}\n" for path, label in rows))

    assert dataset.labels.ids == tuple(classes.split())
    assert re.search(warning, caplog.text) if warning else not caplog.text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no images"),
        ("path,label\n", "lists no image"),
        ("path\npets/a 1.jpg\n", "no column for the labels"),
        ("a,b\n1,2\n", "which column .* has the paths"),
        ("path,colour,size\npets/a 1.jpg,red,big\n", "which column .* has the labels"),
        ("path,label,Label\npets/a 1.jpg,a,b\n", "two columns called 'label'"),
        (CLEAN + "pets/a 1.jpg,dog\n", "'cat' in .* line 2, and 'dog' in .* line 5"),
        (CLEAN + "pets/x.jpg,chat, noir\n", "line 5, has 3 cells"),
        ("pets/a 1.jpg,chat, noir\npets/été.jpg,dog\n", "line 1, has 3 cells|not clear"),
        (CLEAN + 'pets/x.jpg,"cat\npets/y.jpg,cat\n', "line 5.*quotation marks"),
        (CLEAN + "pets/x.jpg,\x1b[32mcat\n", "line 5, has .* control character"),
        ("path,label,split\npets/a 1.jpg,cat,maybe\n", "line 2, has 'maybe'"),
        ("path,label\nC:\\Users\\me\\1.jpg,cat\n", "None of the listed images exists"),
        (CLEAN + "pets/gone.jpg,cat\n", r"(?s)1 of the 4 .*gone.jpg"),
    ],
    ids=range(14),
)
def test_an_unclear_list_is_refused(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16-le", "utf-32"])
def test_another_encoding_is_not_guessed(load, encoding):
    with pytest.raises(InputError, match="CSV UTF-8"):
        load(CLEAN, encoding)


@pytest.mark.parametrize(
    "error", ["#NV", "#WERT!", "#¡VALOR!", "#¿NOMBRE?", "#N/D", "#ДЕЛ/0!", "#Н/Д", "#PUUTTUU!"]
)
def test_a_spreadsheets_error_in_any_language_is_no_class(load, root, contents, error):
    dataset = load(f"{CLEAN}pets/x.jpg,{error}\n")
    assert (contents(dataset, root)[1], len(dataset.left_out)) == (EXPECTED, 1)


def test_captions_are_reported(tmp_path, write_photos, caplog):
    write_photos(tmp_path, *(f"{n}.png" for n in range(20)))
    (tmp_path / "metadata.csv").write_text("".join(f"{n}.png,photo no. {n}\n" for n in range(20)))
    with pytest.raises(InputError, match="may be captions"):
        load_dataset(tmp_path)
    load_dataset(tmp_path, label_column="2")
    assert "nearly every image a class of its own" in caplog.text

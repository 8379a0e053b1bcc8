"""Every layout of tables, and every tool's export, gives the same data as class folders."""

import shutil

import numpy as np
import pytest

from nin_keras.data import load_dataset
from nin_keras.data.load_dataset import holds_boxes
from tests.nin_keras.data.layouts.boxes.writers import TOOLS
from tests.nin_keras.data.layouts.classes.sheets import KINDS, save


def one_hot(kinds, kind):
    return [int(kind == other) for other in kinds]


# Each takes a split's name, its photos' classes by name and all the classes. It gives the folder
# for the photos, and a table's name, header and rows. Tables of the same name are joined.
LAYOUTS = {
    "Hugging Face": lambda split, photos, kinds: (
        split, f"{split}/metadata.csv", ["file_name", "label"], photos.items()
    ),
    "JSON lines": lambda split, photos, kinds: (
        f"pets/{split}", f"pets/{split}/metadata.jsonl", ["art", "objects", "bild"],
        [(kind, {"bbox": [[1]]}, name) for name, kind in photos.items()],
    ),
    "Roboflow": lambda split, photos, kinds: (
        split, f"{split}/_classes.csv", ["filename", *(f" {kind}" for kind in kinds), "Unlabeled"],
        [(name, *one_hot(kinds, kind), 0) for name, kind in photos.items()],
    ),
    "bare ids": lambda split, photos, kinds: (
        f"{split}_images", f"{split}.csv", ["Kennung", "Notiz", "Art", "Länge"],
        [(name[:-4], f"about {name[:-4]}", kind, 0.5 + len(kind)) for name, kind in photos.items()],
    ),
    "one table": lambda split, photos, kinds: (
        f"{split}/images", "meta/labels.tsv", ["id", "species"],
        [(f"{split}/images/{name[:-4]}", kind) for name, kind in photos.items()],
    ),
    "a column of splits": lambda split, photos, kinds: (
        f"images/{split[1]}", "all.csv", ["phase", "where", "what"],
        [(split, f"C:\\me\\{split[1]}\\{name}", kind) for name, kind in photos.items()],
    ),
    "tables beside one folder": lambda split, photos, kinds: (
        f"images/{split[1]}", f"{split}_labels.csv", ["image", "label"],
        [(f"{split[1]}/{name}", kind) for name, kind in photos.items()],
    ),
    "other names for the splits": lambda split, photos, kinds: (
        f"pets_{split}", f"pets_{split}/list.csv", ["path", "label"], photos.items()
    ),
}  # fmt: skip


def rewrite(source, root, layout, random):
    """Writes the class folders of `source` in a layout, as some spreadsheet would save it."""
    kinds, tables = sorted(p.name for p in (source / "train").iterdir()), {}
    for split in (path.name for path in source.iterdir() if path.is_dir()):
        files = sorted((source / split).glob("*/*"))
        photos = {file.name: file.parent.name for file in files}
        folder, table, header, rows = LAYOUTS[layout](split, photos, kinds)
        (root / folder).mkdir(parents=True)
        for file in files:
            shutil.copyfile(file, root / folder / file.name)
        tables.setdefault(table, [header]).extend(rows)
    for name, (header, *rows) in tables.items():
        rows = [rows[index] for index in random.permutation(len(rows))]
        saving = random.choice(list(",;\t")), random.choice(["utf-8", "utf-8-sig", "utf-16"])
        save(root / name, [header, *rows], *saving)
    return root


@pytest.mark.parametrize("splits", [["train", "val"], ["train"]], ids="+".join)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_is_the_same_data_as_class_folders(tmp_path, write_photos, layout, splits):
    random = np.random.default_rng([len(splits), *layout.encode()])
    # The splits share their file names, as Kaggle's do.
    names = [
        f"{s}/{KINDS[k % 3]}/{n}.png" for s in splits for n, k in enumerate(random.permutation(9))
    ]
    source = write_photos(tmp_path / "classes", *names)

    dataset = load_dataset(rewrite(source, tmp_path / "flat", layout, random))

    assert (dataset.fingerprint, dataset.left_out) == (load_dataset(source).fingerprint, ())


@pytest.mark.slow
def test_flowers_in_every_layout(tmp_path, reference_data):
    source, flowers = tmp_path / "classes", reference_data / "flowers"
    for photo in sorted(flowers.glob("*/*/*.jpg"))[::10]:
        (link := source / photo.relative_to(flowers)).parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(photo)
    fingerprint, random = load_dataset(source).fingerprint, np.random.default_rng(0)

    for layout in LAYOUTS:
        dataset = load_dataset(rewrite(source, tmp_path / layout, layout, random))
        assert dataset.fingerprint == fingerprint, layout
    for write in TOOLS:
        write(tmp_path / write.__name__, scenes_in(source))
        assert load_dataset(tmp_path / write.__name__).fingerprint == fingerprint, write


def scenes_in(source):
    """Class folders, as the writers of the tools' files take them."""
    return [
        (photo, photo.parts[-3].replace("val", "valid"), (1, 1), [(photo.parent.name,)])
        for photo in sorted(source.glob("*/*/*"))
    ]


@pytest.mark.parametrize("write", TOOLS)
def test_every_tools_export_is_the_same_data(tmp_path, write_photos, strew, write):
    random = np.random.default_rng(TOOLS.index(write))
    names = [f"{('train', 'val')[n % 2]}/{KINDS[random.integers(3)]}/{n} é.png" for n in range(14)]
    source = write_photos(tmp_path / "classes", *names)
    write(root := tmp_path / "export", scenes_in(source))
    strew(root, random)
    dataset = load_dataset(root)
    assert (dataset.fingerprint, dataset.left_out) == (load_dataset(source).fingerprint, ())
    assert not holds_boxes(root)

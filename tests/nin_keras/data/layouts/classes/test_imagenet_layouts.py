"""ImageNet in folders, from Kaggle, in TFRecord shards and from TFDS's own builder."""

import io
import pickle
import shutil
import tarfile
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageCms
from tensorflow_datasets.datasets.imagenet2012 import imagenet_common

from nin_keras.data import Augmentation, load_dataset
from nin_keras.data.unlabelled import new_photos, open_unlabelled
from nin_keras.errors import InputError
from nin_keras.imagenet import imagenet_labels
from nin_keras.resizing import ResizeRule

IDS = imagenet_labels().ids
LAYOUTS = ["folders", "kaggle", "records", "tfds"]


def encoded(image, kind="JPEG"):
    content = io.BytesIO()
    image.save(content, kind)
    return content.getvalue()


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def example(content, label, **texts):
    record = tf.train.Example()
    features = record.features.feature
    features["image/encoded"].bytes_list.value.append(content)
    features["image/class/label"].int64_list.value.append(label)
    for key, text in texts.items():
        features[f"image/{key}"].bytes_list.value.append(text.encode())
    return record.SerializeToString()


def write_shard(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for record in records:
            writer.write(record)


def tar(files):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, member in files.items():
            header = tarfile.TarInfo(name)
            header.size = len(member)
            archive.addfile(header, io.BytesIO(member))
    return content.getvalue()


def write_layouts(root, train, validation, patch):
    """Each side maps a file's name to its WordNet id and its bytes. Gives each layout's source."""
    kaggle = root / "kaggle/ILSVRC/Data/CLS-LOC"
    for name, (wnid, content) in train.items():
        write(root / "folders/train" / wnid / name, content)
        write(kaggle / "train" / wnid / name, content)
    solution = "ImageId,PredictionString\n"
    for name, (wnid, content) in validation.items():
        write(root / "folders/val" / wnid / name, content)
        write(kaggle / "val" / name, content)
        solution += f"{name.removesuffix('.JPEG')},{wnid} 1 2 3 4 {wnid} 5 6 7 8 \n"
    write(kaggle / "test/ILSVRC2012_test_00000001.JPEG", content)
    write(root / "kaggle/LOC_val_solution.csv", solution.encode())

    for side, files in (("train", train), ("validation", validation)):
        records = [example(c, IDS.index(w) + 1, filename=n) for n, (w, c) in files.items()][::-1]
        for shard in range(2):
            write_shard(root / f"records/{side}-0000{shard}-of-00002", records[shard::2])

    classes = {wnid for wnid, _ in train.values()}
    tars = {f"{w}.tar": tar({n: c for n, (o, c) in train.items() if o == w}) for w in classes}
    write(root / "tfds/downloads/manual/ILSVRC2012_img_train.tar", tar(tars))
    write(
        root / "tfds/downloads/manual/ILSVRC2012_img_val.tar",
        tar({n: c for n, (_, c) in validation.items()}),
    )
    # The builder would take the real validation set's labels from a file of its own.
    answers = {name: wnid for name, (wnid, _) in validation.items()}
    patch.setattr(imagenet_common, "get_validation_labels", lambda path: answers)
    patch.setenv("TFDS_DATA_DIR", str(root / "tfds"))
    return {layout: root / layout for layout in LAYOUTS} | {"tfds": "tfds:imagenet2012"}


@pytest.fixture(scope="module", params=["drawn", "real"])
def imagenet(request, tmp_path_factory, picture):
    if request.param == "real":
        paths = sorted(request.getfixturevalue("reference_data").glob("imagenet-sample/val/*/*"))
        photos = [(path.parent.name, path.read_bytes()) for path in paths[::4]]
    else:
        classes = [IDS[999], IDS[0], IDS[134], IDS[517]] * 2
        photos = [(wnid, encoded(picture(n, 30 + n, 50))) for n, wnid in enumerate(classes)]
        # The real training set has such files too.
        photos[1] = IDS[0], encoded(picture(20).convert("CMYK"))
        photos[2] = IDS[134], encoded(picture(21), "PNG")
    train = {f"{wnid}_{n}.JPEG": (wnid, content) for n, (wnid, content) in enumerate(photos)}
    validation = {
        f"ILSVRC2012_val_{n:08}.JPEG": (wnid, encoded(Image.open(io.BytesIO(content)).reduce(2)))
        for n, (wnid, content) in enumerate(photos[::-2])
    }
    with pytest.MonkeyPatch.context() as patch:
        sources = write_layouts(tmp_path_factory.mktemp("imagenet"), train, validation, patch)
        yield SimpleNamespace(sources=sources, train=train, validation=validation)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_images_and_labels(imagenet, layout, as_trained):
    dataset, folders = (load_dataset(imagenet.sources[name]) for name in (layout, "folders"))

    assert dataset.labels.ids == tuple(sorted({wnid for wnid, _ in imagenet.train.values()}))
    assert dataset.labels.names[0] == imagenet_labels().names[IDS.index(dataset.labels.ids[0])]
    assert (dataset.fingerprint, dataset.left_out) == (folders.fingerprint, ())
    for split, files in (
        (dataset.train, imagenet.train),
        (dataset.validation, imagenet.validation),
    ):
        assert len(split) == len(files)
        for index, target in enumerate(split.targets):
            wnid, content = files[split.name(index).replace("#", "/").rpartition("/")[2]]
            assert dataset.labels.ids[target] == wnid
            photo = Image.open(io.BytesIO(content))
            if icc := photo.info.get("icc_profile"):
                srgb = ImageCms.createProfile("sRGB")
                photo = ImageCms.profileToProfile(photo, io.BytesIO(icc), srgb, outputMode="RGB")
            error = np.abs(split.image(index) - np.float32(photo.convert("RGB"))).mean()
            assert error <= (2 if icc else 0)  # a large copy is a JPEG
    how = ResizeRule(16, 16), Augmentation("area")
    np.testing.assert_array_equal(as_trained(dataset.train, *how), as_trained(folders.train, *how))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("imagenet", ["drawn"], indirect=True)
def test_the_trainer_runs_on_every_layout(imagenet, layout, command, tmp_path):
    outcome = command(
        "imagenet",
        f"--data={imagenet.sources[layout]}",
        *("--arch=nin_small", "--image_size=16", "--max_steps=1", "--batch_size=4"),
        *("--quantization=none", f"--output_dir={tmp_path}"),
    )
    assert outcome.status == 0, outcome.stderr
    assert (tmp_path / "labels.txt").read_text().split("\n")[:3] == ["tench", "crane", "crane"]


@pytest.mark.parametrize("imagenet", ["drawn"], indirect=True)
def test_kaggles_download_is_found_from_any_level_and_needs_its_solution(imagenet, tmp_path):
    root = shutil.copytree(imagenet.sources["kaggle"], tmp_path / "kaggle")
    levels = ["", "ILSVRC", "ILSVRC/Data", "ILSVRC/Data/CLS-LOC"]
    assert {len(load_dataset(root / level).validation) for level in levels} == {4}

    (root / "ILSVRC/Data/CLS-LOC/val/ILSVRC2012_val_00000001.JPEG").unlink()
    assert "00000001.JPEG: it cannot be opened" in str(load_dataset(root).left_out[0])
    (root / "LOC_val_solution.csv").unlink()
    with pytest.raises(InputError, match=r"Put Kaggle's LOC_val_solution.csv"):
        load_dataset(root)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: "\ufeffSolution\n\n" + text.replace(",", ";").replace("\n", "\r\n"), None),
        (lambda text: text.replace(",n", ".JPEG,N") + text, None),
        (lambda text: text.partition("\n")[0], "labels no image"),
        (lambda text: text.replace("val_", "val\b", 1), "line 2, has .* control character"),
        (lambda text: f"{text}ILSVRC2012_val_00000000,{IDS[5]}", "line 6, .* more than one class"),
    ],
    ids=range(5),
)
@pytest.mark.parametrize("imagenet", ["drawn"], indirect=True)
def test_an_edited_solution_gives_the_same_labels_or_an_error(imagenet, tmp_path, edit, message):
    root = shutil.copytree(imagenet.sources["kaggle"], tmp_path / "kaggle")
    solution, clean = root / "LOC_val_solution.csv", load_dataset(root)
    solution.write_bytes(edit(solution.read_text()).encode())
    if message:
        with pytest.raises(InputError, match=message):
            load_dataset(root)
    else:
        edited = load_dataset(root)
        assert (edited.fingerprint, edited.left_out) == (clean.fingerprint, ())


@pytest.fixture
def records(picture):
    return [example(encoded(picture(number)), 1 + number % 2) for number in range(12)]


def test_shards_are_read_in_place_and_a_bad_jpeg_is_listed(
    tmp_path, monkeypatch, records, picture, as_trained, caplog
):
    monkeypatch.setenv("NIN_KERAS_CACHE", str(tmp_path / "cache"))
    records[5] = example(encoded(picture(5))[:-40], 1)
    write_shard(tmp_path / "data/validation/part-00000-of-00003", records)

    dataset = load_dataset(tmp_path / "data")

    assert len(as_trained(dataset.validation)) == 11
    assert "part-00000-of-00003#5: it is damaged" in str(dataset.left_out[0])
    assert str(dataset.left_out[0]) in caplog.text
    assert "Only 1 of the 3 shards" in caplog.text
    assert "labels are read as ImageNet's" in caplog.text
    assert not list(tmp_path.glob("cache/*/*/??/*"))


@pytest.mark.parametrize("label", [[1], [], [-1]])
def test_labelled_test_shards_are_kept_from_a_teacher(tmp_path, records, picture, label, caplog):
    tested = tf.train.Example.FromString(records[10])
    tested.features.feature["image/class/label"].int64_list.value[:] = label
    splits = {"train": records[:6], "validation": records[6:10]}
    for name, held in (splits | {"test": [tested.SerializeToString()]}).items():
        write_shard(tmp_path / f"data/{name}.tfrecord", held)
    for number in (10, 11):
        write(tmp_path / f"heap/{number}.jpg", encoded(picture(number)))

    dataset = pickle.loads(pickle.dumps(load_dataset(tmp_path / "data")))  # as for a subprocess
    new, _ = new_photos(open_unlabelled(tmp_path / "heap"), dataset)

    assert ("The test split cannot be read" in caplog.text) == (label == [-1])
    names = ["11.jpg"] if label == [1] else ["10.jpg", "11.jpg"]
    assert list(map(new.name, range(len(new)))) == [f"{tmp_path}/heap/{name}" for name in names]


def test_a_records_synset_outranks_its_number(tmp_path, picture):
    record = example(encoded(picture(0)), 1, **{"class/synset": IDS[7], "class/text": "cock"})
    write_shard(tmp_path / "train.tfrecord", [record])
    assert load_dataset(tmp_path).labels.ids == (IDS[7],)


@pytest.mark.parametrize(
    ("extra", "cut", "message"),
    [
        (example(b"", 0), 0, "Record 12 .* has the label 0"),
        (tf.train.Example().SerializeToString(), 0, "Write it with image/encoded"),
        (example(b"", 1), 3, "cannot be read from record 12 on"),
    ],
    ids=range(3),
)
def test_a_faulty_shard_stops_the_run(tmp_path, records, extra, cut, message):
    shard = tmp_path / "train-00000-of-00001"
    write_shard(shard, [*records, extra])
    shard.write_bytes(shard.read_bytes()[: -cut or None])
    with pytest.raises(InputError, match=message):
        load_dataset(tmp_path)

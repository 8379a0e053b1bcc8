"""BVLC's GoogLeNet on the same photos, stored in each of the ways that ImageNet comes."""

import shutil

import pytest
import tensorflow as tf

from nin_keras.imagenet import imagenet_labels


def class_folders(photos, root):
    for photo in photos:
        (root / "val" / photo.parent.name).mkdir(parents=True)
        shutil.copy(photo, root / "val" / photo.parent.name)
    return root


def kaggle(photos, root):
    (flat := root / "ILSVRC/Data/CLS-LOC/val").mkdir(parents=True)
    rows = ["ImageId,PredictionString"]
    for number, photo in enumerate(reversed(photos), 1):
        shutil.copy(photo, flat / f"ILSVRC2012_val_{number:08}.JPEG")
        rows.append(f"ILSVRC2012_val_{number:08},{photo.parent.name} 1 2 30 40 ")
    (root / "LOC_val_solution.csv").write_text("\n".join(rows))
    return root


def tfrecords(photos, root):
    for shard in range(2):
        with tf.io.TFRecordWriter(str(root / f"validation-{shard:05}-of-00002")) as writer:
            for photo in photos[shard::2]:
                example = tf.train.Example()
                features = example.features.feature
                features["image/encoded"].bytes_list.value.append(photo.read_bytes())
                label = imagenet_labels().ids.index(photo.parent.name) + 1
                features["image/class/label"].int64_list.value.append(label)
                writer.write(example.SerializeToString())
    return root


def tensorflow_datasets(photos, root):
    import tensorflow_datasets as tfds

    examples = [
        (photo.name, {"image": photo, "label": photo.parent.name, "file_name": photo.name})
        for photo in photos
    ]
    builder = tfds.builder_cls("imagenet2012")(data_dir=root)
    builder._split_generators = lambda _: {"validation": iter(examples)}
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(try_download_gcs=False)
    )
    return "tfds:imagenet2012"


@pytest.mark.parametrize("layout", [class_folders, kaggle, tfrecords, tensorflow_datasets])
def test_one_crop_scores_the_same_in_every_layout(
    command, reference_data, tmp_path, monkeypatch, layout
):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    data = layout(sorted(reference_data.glob("imagenet-sample/val/*/*")), tmp_path)
    weights = reference_data / "bvlc_googlenet.caffemodel"

    scores = command(
        "evaluate", "--arch=googlenet", f"--weights={weights}", f"--data={data}", "--json"
    ).json

    # Pillow's bilinear resize to 256 and a crop of 224 give 78.5%.
    assert (scores["images"], scores["top1"]) == (200, pytest.approx(0.785, abs=0.011))

import hashlib
import io
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from nin_keras.data import evaluation_batches, load_dataset, read_image
from nin_keras.data.arrays import from_arrays
from nin_keras.data.dataset import changed_files, image_sizes, pixel_hashes
from nin_keras.data.images import detail
from nin_keras.data.pipeline.decoding import reader_of
from nin_keras.errors import InputError
from nin_keras.resizing import ResizeRule

# What the first release gives for `write_large`'s photos.
FINGERPRINT = "e165624cf92c907b38591e4a54252fa5e39f1a41bdd413eb3c028b27723cd2cd"
HASHES = [16554006570874030147, 10710425568336348580, 11170306949182499656]
PIXELS = "75ba00b10cf6b27f"


def stripes(height, width):
    """They are 2 px wide on a ramp, so a photo that is shrunk four times has lost them."""
    pixels = np.empty((height, width, 3), np.uint8)
    pixels[:] = (np.arange(width) // 2 % 2 * 100)[:, None]
    pixels[..., 0] += (np.arange(height) * 150 // height).astype(np.uint8)[:, None]
    return pixels


def write_large(root):
    """Writes a photo of 12 megapixels, the same one turned by EXIF, and a small one."""
    (folder := root / "a").mkdir(parents=True)
    photo, turned = Image.fromarray(stripes(3000, 4000)), Image.Exif()
    turned[0x0112] = 6
    photo.save(folder / "1.jpg", quality=90)
    photo.save(folder / "2.jpg", quality=90, exif=turned)
    photo.crop((0, 0, 64, 48)).save(folder / "3.jpg", quality=90)
    return root


def load(root):
    return load_dataset(root, validation_fraction=None)


def shapes(split):
    return [image.shape[:2] for image in split.photos()]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_large(tmp_path_factory.mktemp("large"))


@pytest.fixture(scope="module")
def split(root):
    return load(root).validation


def test_hashes_and_usual_pixels_are_the_first_releases_whatever_the_cache_holds(root, split):
    larger = split.with_detail(ResizeRule(900, 900))
    assert shapes(larger) == [(900, 1200), (1200, 900), (48, 64)]
    again = load(root)
    assert again.fingerprint == FINGERPRINT
    for each in (split, larger, again.validation):
        assert pixel_hashes(each).tolist() == HASHES
        assert image_sizes(each).tolist() == [[3000, 4000], [4000, 3000], [48, 64]]
    pixels = b"".join(image.tobytes() for image in again.validation.photos())
    assert hashlib.sha256(pixels).hexdigest()[:16] == PIXELS


@pytest.mark.parametrize(
    ("rule", "min_area"),
    [
        (ResizeRule(224, 224, 0.875), 0.08),
        (ResizeRule(224, 224, stretch=True), 0.08),
        (ResizeRule(496, 496, stretch=True), 0.45),
        (ResizeRule(768, 768), 1),
    ],
)
def test_a_model_that_needs_no_more_gets_the_same_split(split, rule, min_area):
    assert split.with_detail(rule, min_area=min_area) is split


@pytest.mark.parametrize(
    ("rules", "min_area", "expected"),
    [
        ([ResizeRule(450, 450, 0.5)], 1, [(900, 1200), (1200, 900)]),
        ([ResizeRule(450, 450, stretch=True)], 0.25, [(900, 1200), (1200, 900)]),
        ([ResizeRule(450, 600)], 0.25, [(900, 1200), (1200, 900)]),
        ([ResizeRule(32, 32), ResizeRule(100, 900, stretch=True)], 1, [(768, 1024), (1200, 900)]),
    ],
)
def test_each_photo_gets_what_its_crops_need_and_no_more(split, rules, min_area, expected):
    larger = split.with_detail(*rules, min_area=min_area)
    assert shapes(larger)[:2] == expected
    assert larger.with_detail(*rules, min_area=min_area) is larger
    assert changed_files(larger, since=0) == []


def test_training_sees_the_fine_detail_and_a_plain_photo_at_full_size_is_not_copied(root, split):
    whole = split.with_detail(ResizeRule(4096, 4096))
    assert [root in path.parents for path in map(Path, whole._images.paths)] == [1, 0, 1]
    reader = reader_of(whole)
    for index, name in enumerate(["1.jpg", "2.jpg"]):
        part = reader.window(index, tf.constant([800, 800, 64, 64]), tf.constant([64, 64])).numpy()
        original = read_image(root / "a" / name)[800:864, 800:864]
        assert np.abs(part - original.astype(int)).mean() < 3
        assert split.image(index)[..., 1].std() < 10 < 45 < part[..., 1].std()


def test_only_the_splits_own_photos_are_read_again_and_only_once(split, monkeypatch):
    calls, check = [], detail.check
    monkeypatch.setattr(detail, "check", lambda *given: calls.append(1) or check(*given))
    first, second = (split.take([1]).with_detail(ResizeRule(840, 840)) for _ in range(2))
    assert (len(calls), shapes(first), shapes(second)) == (1, [(1120, 840)], [(1120, 840)])
    Path(first._images.paths[1]).write_bytes(b"cut short")
    assert shapes(split.take([1]).with_detail(ResizeRule(840, 840))) == [(1120, 840)]


def test_a_full_disk_and_a_changed_photo_are_named(root, tmp_path, monkeypatch):
    (tmp_path / "a").mkdir()
    photo = shutil.copy(root / "a/1.jpg", tmp_path / "a")
    split = load(tmp_path).validation
    shutil.copy(root / "a/3.jpg", photo)
    with pytest.raises(InputError, match=r"1\.jpg changed or vanished"):
        split.with_detail(ResizeRule(900, 900))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=20_000))
    with pytest.raises(InputError, match=r"needs about 0\.6 MB"):
        split.with_detail(ResizeRule(900, 900))


def test_photos_in_shards_are_read_again_from_their_records(tmp_path):
    Image.fromarray(stripes(1500, 2000)).save(content := io.BytesIO(), "JPEG")
    example = tf.train.Example()
    example.features.feature["image/encoded"].bytes_list.value.append(content.getvalue())
    example.features.feature["image/class/text"].bytes_list.value.append(b"a")
    with tf.io.TFRecordWriter(str(tmp_path / "train-00000-of-00001")) as writer:
        for _ in range(2):
            writer.write(example.SerializeToString())
    split = load(tmp_path).validation
    assert shapes(split.with_detail(ResizeRule(900, 900))) == [(900, 1200)] * 2
    whole = reader_of(split.with_detail(ResizeRule(2000, 2000))).whole(0)
    assert np.abs(whole.numpy() - np.asarray(Image.open(content), int)).mean() < 1


def test_both_kinds_of_batches_have_the_detail_that_their_size_needs(split, as_trained):
    rule, first = ResizeRule(64, 4000, stretch=True), split.take([0])
    [(scored, _)] = evaluation_batches(first, rule, 1)
    assert scored[..., 1].std() > 45
    assert as_trained(first, rule)[..., 1].std() > 45


def test_arrays_are_resized_again_and_keep_their_hashes():
    photo = stripes(1500, 2000)
    split = from_arrays([photo[:30, :40], photo], ["a", "a"], None, seed=0).validation
    whole = split.with_detail(ResizeRule(900, 900)).with_detail(ResizeRule(2000, 2000))
    assert (shapes(split), shapes(whole)) == ([(30, 40), (768, 1024)], [(30, 40), (1500, 2000)])
    np.testing.assert_array_equal(whole.image(1), photo)
    assert pixel_hashes(whole).tolist() == pixel_hashes(split).tolist()
    assert whole._images.digest() == split._images.digest()

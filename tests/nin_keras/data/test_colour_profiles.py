import struct
from hashlib import sha256

import numpy as np
import pillow_heif
import pytest
import tensorflow as tf
from PIL import Image, ImageCms

from nin_keras.data import Augmentation, load_dataset, read_image, training_batches
from nin_keras.data.dataset import pixel_hashes
from nin_keras.data.pipeline.decoding import reader_of
from nin_keras.resizing import ResizeRule

# The columns are red, green and blue in ICC's XYZ.
P3 = np.array([[0.5151, 0.2920, 0.1571], [0.2412, 0.6922, 0.0666], [-0.0011, 0.0419, 0.7841]])
SRGB = np.array([[0.4361, 0.3851, 0.1431], [0.2225, 0.7169, 0.0606], [0.0139, 0.0971, 0.7141]])
D50 = (0.9642, 1, 0.8249)


def fixed(numbers):
    return b"".join(struct.pack(">i", round(number * 65536)) for number in numbers)


def profile(primaries=None):
    """An ICC profile with sRGB's curve or, with no primaries, a linear grey one."""
    curve = b"para\0\0\0\0\0\3\0\0" + fixed([2.4, 1 / 1.055, 0.055 / 1.055, 1 / 12.92, 0.04045])
    tags = {b"wtpt": b"XYZ \0\0\0\0" + fixed(D50)}
    if primaries is None:
        tags[b"kTRC"] = b"curv" + bytes(8)
    else:
        for channel, column in zip((b"r", b"g", b"b"), primaries.T, strict=True):
            tags |= {channel + b"XYZ": b"XYZ \0\0\0\0" + fixed(column), channel + b"TRC": curve}
    table, body, start = struct.pack(">I", len(tags)), b"", 132 + 12 * len(tags)
    for name, content in tags.items():
        table += name + struct.pack(">II", start + len(body), len(content))
        body += content
    space = b"GRAY" if primaries is None else b"RGB "
    header = struct.pack(">I4xI", start + len(body), 4 << 24) + b"mntr" + space + b"XYZ "
    header = (header + bytes(12) + b"acsp").ljust(68, b"\0") + fixed(D50)
    return header.ljust(128, b"\0") + table + body


def encoded(light):
    light = light.clip(0, 1)
    return 255 * np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def p3_in_srgb(pixels):
    values = np.asarray(pixels) / 255
    light = np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    return encoded(light @ (np.linalg.inv(SRGB) @ P3).T)


@pytest.mark.parametrize(
    ("name", "mode", "tolerance"),
    [
        *((f"1.{suffix}", "RGB", 0.5) for suffix in ("png", "tif")),
        *((f"1.{suffix}", "RGB", 2) for suffix in ("jpg", "webp", "heic")),
        *(("1.png", mode, 0.5) for mode in ("RGBA", "P")),
    ],
)
def test_display_p3_is_read_and_trained_as_srgb(
    tmp_path, picture, as_trained, name, mode, tolerance
):
    pillow_heif.register_heif_opener()
    photo, path = picture(3, 96, 128).convert(mode), tmp_path / "a" / name
    path.parent.mkdir()
    photo.save(path, icc_profile=profile(P3), **({} if name == "1.tif" else {"quality": 100}))
    expected = p3_in_srgb(photo.convert("RGB"))

    split = load_dataset(tmp_path, validation_fraction=None).validation

    assert np.abs(photo.convert("RGB") - expected).mean() > 4
    assert np.abs(read_image(path) - expected).mean() < tolerance
    assert np.abs(as_trained(split, ResizeRule(96, 128))[0] - expected).mean() < tolerance


def test_a_large_photo_is_converted_once(tmp_path):
    (tmp_path / "a").mkdir()
    Image.new("RGB", (2000, 1500), (200, 80, 60)).save(
        tmp_path / "a/1.jpg", icc_profile=profile(P3)
    )
    pixels = load_dataset(tmp_path, validation_fraction=None).validation.image(0)
    np.testing.assert_allclose(pixels[9, 9], p3_in_srgb([200, 80, 60]), atol=3)


def test_a_grey_profile(tmp_path):
    levels = np.arange(0, 256, 5, dtype=np.uint8)[None]
    Image.fromarray(levels).save(tmp_path / "1.png", icc_profile=profile())
    np.testing.assert_allclose(
        read_image(tmp_path / "1.png")[..., 1], encoded(levels / 255), atol=1
    )


@pytest.mark.parametrize(
    "icc",
    [
        ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes(),
        profile(SRGB),
        profile(P3)[:150],
        profile(),
    ],
    ids=["sRGB", "another sRGB", "broken", "for grey"],
)
def test_a_profile_that_says_nothing_new_changes_nothing(tmp_path, picture, icc):
    (tmp_path / "a").mkdir()
    picture(0).save(tmp_path / "a/1.png", icc_profile=icc)

    split = load_dataset(tmp_path, validation_fraction=None).validation

    np.testing.assert_array_equal(split.image(0), picture(0))
    assert split._images.paths == [str(tmp_path / "a/1.png")]  # and not a copy


@pytest.mark.parametrize("name", ["1.png", "1.jpg"])
@pytest.mark.parametrize("is_grey", [False, True])
def test_training_converts_a_photo_as_it_reads_it_and_needs_no_copy(tmp_path, name, is_grey):
    (tmp_path / "a").mkdir()
    pixels = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
    photo, path = Image.fromarray(pixels[..., 0] if is_grey else pixels), tmp_path / "a" / name
    photo.save(path, icc_profile=profile() if is_grey else profile(P3), subsampling=0)
    photo.save(tmp_path / "a/2.png")
    wanted = read_image(path)
    assert abs(wanted - np.asarray(Image.open(path).convert("RGB"), int)).max() > 20

    split = load_dataset(tmp_path, validation_fraction=None).validation

    assert split._images.paths[0] == str(path)
    assert pixel_hashes(split)[0] == int.from_bytes(sha256(wanted.tobytes()).digest()[:8])
    part = reader_of(split).window(0, tf.constant([8, 8, 12, 16]), tf.constant([12, 16]))
    np.testing.assert_allclose(part, wanted[8:20, 8:24], atol=2)
    batch = next(iter(training_batches(split, ResizeRule(24, 32), Augmentation(), 2)))[0].numpy()
    for image in (wanted, np.asarray(photo.convert("RGB"))):
        assert abs(batch - image).max((1, 2, 3)).min() <= 2

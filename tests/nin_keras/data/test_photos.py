import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps, PngImagePlugin, TiffImagePlugin

from nin_keras.data import Augmentation, load_dataset, read_image
from nin_keras.errors import InputError
from nin_keras.resizing import ResizeRule

SIZE = (64, 96)
LOSSLESS, LOSSY = 0, 3
# How a camera stores the picture when it writes each EXIF orientation.
STORED = {
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


def encode(image, kind, **options):
    content = io.BytesIO()
    if kind == "HEIF":  # not through Pillow, where registering it is the reader's job
        pillow_heif.from_pillow(image).save(content, **options)
    else:
        image.save(content, kind, **options)
    return content.getvalue()


def turned(image, orientation, kind, **options):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = Image.fromarray(STORED[orientation](np.asarray(image)))
    return encode(stored, kind, exif=exif.tobytes(), **options)


def png(width, height, depth, colour_type, rows):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")


def white_is_zero(image):
    order = ">" if image.mode == "I;16B" else "<"
    usual, inverted = (struct.pack(f"{order}HHIH", 262, 3, 1, value) for value in (1, 0))
    return encode(image, "TIFF").replace(usual, inverted)


def forms(colour):
    """File name: its bytes, what a viewer shows, and the mean error that its codec may add."""
    grey, palette = colour.convert("L"), colour.quantize()
    deep_grey = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
    deep_colour = (np.asarray(colour).astype(np.uint16) * 257).astype(">u2")
    cut_out, on_white = colour.convert("RGBA"), colour.copy()
    cut_out.paste((9, 9, 9, 0), (0, 0, 40, 20))
    on_white.paste("white", (0, 0, 40, 20))
    keyed = np.where(np.asarray(palette)[..., None] == 0, 255, palette.convert("RGB"))
    frames = {"save_all": True, "append_images": [ImageOps.invert(colour)]}
    fine = {"quality": 95}
    negative = 65535 - np.asarray(deep_grey)
    # Rotated, with its resolution stored as text.
    entries = struct.pack("<HHI4sHHI4s", 274, 3, 1, b"\6", 282, 2, 3, b"72")
    odd_exif = b"Exif\0\0II*\0\x08\0\0\0\2\0" + entries + bytes(4)
    sideways = colour.transpose(Image.Transpose.ROTATE_90)
    history = PngImagePlugin.PngInfo()
    history.add_itxt("XML:com.adobe.xmp", "<rdf:li>0123</rdf:li>" * 100_000, zip=True)
    return {
        "plain.jpg": (encode(colour, "JPEG", **fine), colour, LOSSY),
        "progressive.JPG": (encode(colour, "JPEG", progressive=True, **fine), colour, LOSSY),
        "cmyk.jpeg": (encode(colour.convert("CMYK"), "JPEG", **fine), colour, LOSSY),
        "grey.Jpeg": (encode(grey, "JPEG", **fine), grey, LOSSY),
        "two frames.jpg": (encode(colour, "MPO", **frames, **fine), colour, LOSSY),
        "download.jfif": (encode(colour, "JPEG", **fine), colour, LOSSY),
        "no suffix": (encode(colour, "JPEG", **fine), colour, LOSSY),
        "photo.jpg_large": (encode(colour, "JPEG", **fine), colour, LOSSY),
        **{f"turned{n}.jpg": (turned(colour, n, "JPEG", **fine), colour, LOSSY) for n in STORED},
        **{f"turned{n}.heic": (turned(colour, n, "HEIF", **fine), colour, LOSSY) for n in STORED},
        "turned.png": (turned(colour, 6, "PNG"), colour, LOSSLESS),
        "turned.tiff": (turned(colour, 8, "TIFF"), colour, LOSSLESS),
        "turned.webp": (turned(colour, 6, "WEBP", lossless=True), colour, LOSSLESS),
        "turned.avif": (turned(colour, 6, "AVIF", **fine), colour, LOSSY),
        "odd exif.jpg": (encode(sideways, "JPEG", exif=odd_exif, **fine), colour, LOSSY),
        "broken exif.png": (encode(colour, "PNG", exif=b"Exif\0\0nothing"), colour, LOSSLESS),
        "large xmp.png": (encode(colour, "PNG", pnginfo=history), colour, LOSSLESS),
        "white is zero.tif": (white_is_zero(Image.fromarray(negative)), grey, LOSSLESS),
        "big-endian.tif": (white_is_zero(Image.fromarray(negative.astype(">u2"))), grey, LOSSLESS),
        "really png.JPEG": (encode(colour, "PNG"), colour, LOSSLESS),
        "really webp.jpg": (encode(colour, "WEBP", **fine), colour, LOSSY),
        "alpha.png": (encode(cut_out, "PNG"), on_white, LOSSLESS),
        "grey alpha.png": (encode(cut_out.convert("LA"), "PNG"), on_white.convert("L"), LOSSLESS),
        "palette.png": (encode(palette, "PNG"), palette, LOSSLESS),
        "keyed.png": (encode(palette, "PNG", transparency=0), Image.fromarray(keyed), LOSSLESS),
        "one bit.png": (encode(grey.convert("1"), "PNG"), grey.convert("1"), LOSSLESS),
        "16-bit grey.png": (encode(deep_grey, "PNG"), grey, LOSSLESS),
        "16-bit colour.png": (png(*colour.size, 16, 2, deep_colour), colour, LOSSLESS),
        "16-bit.tif": (encode(deep_grey, "TIFF"), grey, LOSSLESS),
        "float.tif": (encode(Image.fromarray(np.float32(grey) / 255), "TIFF"), grey, LOSSLESS),
        "lzw.TIFF": (encode(colour, "TIFF", compression="tiff_lzw"), colour, LOSSLESS),
        "alpha.webp": (encode(cut_out, "WEBP", lossless=True), on_white, LOSSLESS),
        "palette.bmp": (encode(palette, "BMP"), palette, LOSSLESS),
        "animated.gif": (encode(palette, "GIF", **frames), palette, LOSSLESS),
        "wavelet.jp2": (encode(colour, "JPEG2000"), colour, LOSSLESS),
        "plain.ppm": (encode(colour, "PPM"), colour, LOSSLESS),
        "写真 фото [1]*.png": (encode(colour, "PNG"), colour, LOSSLESS),
        "2024/May/IMG_0001.HEIC": (encode(colour, "HEIF", **fine), colour, LOSSY),
    }


def test_every_form_gives_the_pixels_of_its_clean_twin(tmp_path, picture, as_trained):
    table = forms(picture(0, *SIZE))
    for name, (content, _, _) in table.items():
        (tmp_path / "猫" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "猫" / name).write_bytes(content)

    dataset = load_dataset(tmp_path, validation_fraction=None)

    split, rule = dataset.validation, ResizeRule(*SIZE)
    assert (len(split), dataset.labels.ids, dataset.left_out) == (len(table), ("猫",), ())
    trained = as_trained(split, rule)
    cropped = as_trained(split, rule, Augmentation("area", min_area=1))
    for index in range(len(split)):
        name = split.name(index).removeprefix(f"{tmp_path}/猫/")
        _, twin, tolerance = table[name]
        pixels = split.image(index)
        assert np.abs(pixels - np.float32(twin.convert("RGB"))).mean() <= tolerance, name
        np.testing.assert_array_equal(read_image(split.name(index)), pixels, name)
        np.testing.assert_allclose(trained[index], pixels, atol=1, err_msg=name)
        assert np.abs(cropped[index] - pixels).mean() < 2, name  # a window of nearly all of it


def test_libheif_has_the_fix_for_cve_2026_84383():
    assert tuple(map(int, pillow_heif.libheif_version().split("."))) >= (1, 23, 4)


def write_dng(path):
    """A sensor that saw red on the left and blue on the right."""
    mosaic = np.zeros(SIZE, np.uint16)
    mosaic[0::2, 0:48:2] = mosaic[1::2, 49::2] = 40_000
    tags = TiffImagePlugin.ImageFileDirectory_v2()
    for tag, kind, value in [(33421, 3, (2, 2)), (33422, 1, b"\0\1\1\2"), (50706, 1, b"\1\4\0\0")]:
        tags.tagtype[tag] = kind
        tags[tag] = value
    content = encode(Image.fromarray(mosaic), "TIFF", tiffinfo=tags)
    grey, sensor = (struct.pack("<HHIH", 262, 3, 1, photometric) for photometric in (1, 32803))
    path.write_bytes(content.replace(grey, sensor))


def test_a_raw_file_is_developed_unless_the_camera_also_saved_a_jpeg(tmp_path, write_photos):
    write_photos(tmp_path, "a/1.JPG")
    write_dng(tmp_path / "a/1.DNG")
    write_dng(tmp_path / "a/2.DNG")

    split = load_dataset(tmp_path, validation_fraction=None).validation

    assert [Path(split.name(index)).name for index in range(len(split))] == ["1.JPG", "2.DNG"]
    assert split.image(1)[32, [20, 76]].argmax(-1).tolist() == [0, 2]


def test_a_large_photo_is_cached_small_and_upright(tmp_path, picture):
    (tmp_path / "a").mkdir()
    (tmp_path / "a/1.jpg").write_bytes(turned(picture(0, 2400, 1800), 6, "JPEG"))

    pixels = load_dataset(tmp_path, validation_fraction=None).validation.image(0)

    assert pixels.shape == (1024, 768, 3)
    assert np.abs(pixels - np.float32(picture(0, 1024, 768))).mean() < LOSSY
    assert read_image(tmp_path / "a/1.jpg").shape == (2400, 1800, 3)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda jpeg: b"", "it is empty"),
        (lambda jpeg: b"<html>Not found</html>", "not in a known image format"),
        (lambda jpeg: b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "known image format"),
        (lambda jpeg: b"\0\0\0\x14ftypqt  " + bytes(99), "not in a known image format"),
        (lambda jpeg: jpeg[:-100], "damaged.*truncated"),
        (lambda jpeg: encode(Image.open(io.BytesIO(jpeg)), "HEIF")[:-100], "damaged"),
        (lambda jpeg: encode(Image.new("F", (4, 4), 300.0), "TIFF"), "no known scale"),
        # These have no pixels, so any attempt to decode them would end in "damaged".
        (lambda jpeg: png(20_000, 20_000, 8, 2, []), "limit of 250,000,000 pixels"),
        (lambda jpeg: png(90_000, 90_000, 8, 2, []), "limit of 250,000,000 pixels"),
    ],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_an_unusable_file_is_refused_with_its_cause(tmp_path, picture, spoil, cause):
    (tmp_path / "1.jpg").write_bytes(spoil(encode(picture(0, *SIZE), "JPEG")))
    with pytest.raises(InputError, match=f"1.jpg.*{cause}"):
        read_image(tmp_path / "1.jpg")


def test_a_200_megapixel_photo_is_within_the_limit(tmp_path):
    (tmp_path / "a").mkdir()
    Image.new("L", (16_320, 12_240), 90).save(tmp_path / "a/1.jpg")
    assert load_dataset(tmp_path).image_size == (768, 1024)


def test_whatever_passes_the_check_also_decodes_in_training(tmp_path, picture, as_trained):
    """Pillow and TensorFlow forgive different faults."""
    random = np.random.default_rng(0)
    kinds = [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {})]
    (tmp_path / "a").mkdir()
    for number in range(240):
        kind, options = kinds[number % 3]
        content = bytearray(encode(picture(number), kind, **options))
        content[random.integers(len(content))] = random.integers(256)
        path = tmp_path / f"a/{number}.jpg"
        path.write_bytes(content[: len(content) - random.choice([0, 0, 1, 2, 12])])
        try:
            read_image(path)
        except InputError:
            path.unlink()

    split = load_dataset(tmp_path, validation_fraction=None).validation

    assert len(split) > 50
    assert (
        len(as_trained(split)) == len(as_trained(split, None, Augmentation("area"))) == len(split)
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_fault_in_the_exif_rarely_spoils_a_photo_and_is_then_named(tmp_path, picture, kind):
    random, exif = np.random.default_rng(0), Image.Exif()
    exif.update({0x010F: "Maker", 0x0112: 6, 0x011A: 72, 0x0128: 2, 0x8769: {0x9003: "2024"}})
    refusals = []
    for _ in range(150):
        spoilt = bytearray(exif.tobytes())
        spoilt[random.integers(6, len(spoilt))] = random.choice([1, 2, 5, 7, 12, 255])
        (tmp_path / "1").write_bytes(encode(picture(0), kind, exif=bytes(spoilt)))
        try:
            assert read_image(tmp_path / "1").size == 24 * 32 * 3
        except InputError as error:
            refusals.append(str(error))
    # Pillow does not open a JPEG whose resolution is a single byte or letter.
    assert len(refusals) <= (3 if kind == "JPEG" else 0)
    assert all("EXIF is damaged" in refusal for refusal in refusals)


@pytest.mark.parametrize(("white", "is_dim"), [(255, True), (4095, True), (65535, False)])
def test_shallow_values_in_a_deep_file_are_reported(tmp_path, caplog, white, is_dim):
    values = np.linspace(0, white, 48).reshape(4, 4, 3)
    (tmp_path / "a").mkdir()
    Image.fromarray(values[..., 2].astype(np.uint16)).save(tmp_path / "a/grey.png")
    Image.fromarray(values[..., 2].astype(np.int32)).save(tmp_path / "a/grey.tif")
    (tmp_path / "a/colour.png").write_bytes(png(4, 4, 16, 2, values.astype(">u2")))
    Image.new("L", (4, 4), 3).save(tmp_path / "a/night.png")

    for _ in ("checked", "remembered"):
        caplog.clear()
        load_dataset(tmp_path)
        assert ("nearly black (3)" in caplog.text) == is_dim
    read_image(tmp_path / "a/grey.png")
    assert ("grey.png has 16 bits" in caplog.text) == is_dim

import io

import numpy as np
import pytest
from PIL import Image
from scipy.sparse.csgraph import connected_components

from nin_keras.data import near_copies as copies


def scene(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return Image.fromarray(coarse).resize((160, 120), Image.Resampling.BICUBIC)


def originals(images):
    signatures = (copies.signature(np.asarray(image)) for image in images)
    return copies.originals(np.fromiter(signatures, copies.SIGNATURE))


def together(groups):
    return groups[:, None] == groups


def test_resized_and_recompressed_copies_join_their_originals_and_no_other():
    random, scenes = np.random.default_rng(0), [scene(seed) for seed in range(30)]
    changed = []
    for image in scenes:
        size = np.rint(np.multiply(image.size, random.uniform(0.4, 2))).astype(int).tolist()
        image.resize(size).save(file := io.BytesIO(), "jpeg", quality=int(random.integers(50, 96)))
        changed.append(Image.open(file))
    assert (together(originals(scenes + changed)) == together(np.arange(60) % 30)).all()


def test_another_colour_or_an_added_object_is_no_copy():
    red, blue = (Image.new("RGB", (40, 30), colour) for colour in ("red", "blue"))
    marked = scene(0)
    marked.paste("white", (20, 15, 36, 27))
    groups = originals([red, blue, scene(0), marked, red.resize((20, 15))])
    assert (together(groups) == together(np.array([0, 1, 2, 3, 0]))).all()


@pytest.mark.parametrize("seed", range(3))
def test_sorting_finds_what_comparing_all_pairs_does(seed):
    random = np.random.default_rng(seed)
    photos, source = np.zeros(600, copies.SIGNATURE), random.integers(0, 400, 600)
    flips = random.random((600, 64)) < 0.03
    photos["bits"] = (random.random((400, 64)) < 0.5)[source] ^ flips
    near = (photos["bits"][:, None] != photos["bits"]).sum(2) <= copies.MOST_BITS_CHANGED
    expected = connected_components(near)[1]
    assert (together(copies.originals(photos)) == together(expected)).all()


def test_thousands_of_blank_frames_take_few_comparisons(monkeypatch):
    compared, compare = [], copies._look_the_same
    monkeypatch.setattr(
        copies, "_look_the_same", lambda a, b: compared.append(len(a)) or compare(a, b)
    )
    photos, shade = np.zeros(3000, copies.SIGNATURE), np.arange(3000) % 3
    photos["thumbnail"] = 100 * shade[:, None]
    assert (together(copies.originals(photos)) == together(shade)).all()
    assert sum(compared) < 2 * len(photos)


def test_one_photo_has_no_copy():
    assert originals([scene(0)]).tolist() == [0]

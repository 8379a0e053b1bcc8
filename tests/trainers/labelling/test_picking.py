import numpy as np
import pytest

from trainers.labelling import picking
from trainers.tasks.classification.teaching.features import unit


def clusters(sizes, seed, spread=0.06):
    random, kinds = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    photos = np.eye(64)[kinds] + spread * random.normal(size=(len(kinds), 64))
    return unit(photos).astype(np.float32), kinds


def strays(count, seed):
    return unit(np.random.default_rng(seed + 99).normal(size=(count, 64))).astype(np.float32)


@pytest.mark.parametrize("seed", range(3))
def test_each_pick_adds_the_most_cover(seed):
    random = np.random.default_rng(seed)
    points, weights, cover = random.random((30, 2)), random.random(30), random.random(30) / 2
    likeness, expected = np.exp(-5 * np.linalg.norm(points[:, None] - points, axis=2)), []
    for _ in range(12):
        totals = [weights @ np.vstack([cover, likeness[[*expected, n]]]).max(0) for n in range(30)]
        expected.append(np.argmax(totals))
    assert picking._greedy_cover(likeness, weights, cover, 12).tolist() == expected


@pytest.mark.parametrize("seed", range(3))
def test_the_first_picks_cover_every_kind_and_pass_over_strays(seed):
    photos, kinds = clusters([80, 60, 40, 30, 20], seed)
    picks = picking.most_useful(np.vstack([photos, strays(40, seed)]), 8)
    assert picks.max() < len(photos)
    assert set(kinds[picks]) == set(range(5))


@pytest.mark.parametrize("seed", range(3))
def test_later_picks_find_a_kind_with_no_label_unless_it_was_turned_away(seed):
    photos, kinds = clusters([60, 60, 30], seed)
    labelled, heap = photos[:120:10], np.vstack([photos[1::2], strays(30, seed)])
    kinds = np.r_[kinds[1::2], [-1] * 30]
    picks = kinds[picking.most_useful(heap, 4, labelled)]
    assert (picks[0], picks.min() >= 0) == (2, True)
    assert 2 not in kinds[picking.most_useful(heap, 4, labelled, strays=photos[-2:-1])]


def test_of_two_like_kinds_the_doubtful_one_comes_first():
    photos, kinds = clusters([40, 40], 0)
    for unsure in (0, 1):
        scores = np.where((kinds == unsure)[:, None], [0.45, 0.55], [0.05, 0.95])
        for multi_label in (False, True):
            doubts = picking.doubts(scores, multi_label)
            assert kinds[picking.most_useful(photos, 1, doubts=doubts)] == [unsure]


@pytest.mark.parametrize("count", [1, 2, 7])
def test_all_of_a_heap_can_be_picked_though_its_photos_are_alike(count):
    photos = unit(np.ones((count, 8), np.float32))
    assert sorted(picking.most_useful(photos, count, photos[:1], photos[:1])) == list(range(count))

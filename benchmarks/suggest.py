"""Compares the photos that `suggest` picks with random ones, over three rounds.

python -m benchmarks.suggest

Of a data set's training photos, 60% are the heap. A probe learns from the picks' true labels, and
is scored on the other 40%. Strays are the photos of imagenet-sample, and get no label.
"""

import argparse

import numpy as np

from benchmarks.commands import reference_data
from nin_keras.data import load_dataset
from nin_keras.data.unlabelled import open_unlabelled
from nin_keras.evaluation.objectives import ONE_CLASS
from trainers.labelling import picking
from trainers.labelling.looking import Network
from trainers.tasks.classification.teaching.features import Features

PICKS = {"flowers": 25, "cartons": 62}
ROUNDS, HEAP = 3, 0.6


def rounds(
    photos: np.ndarray, targets: np.ndarray, strays: np.ndarray, count: int, seed: int, picks: bool
) -> list[tuple[float, int]]:
    """Returns, after each round, the accuracy and how many strays have been picked."""
    random, classes, results = np.random.default_rng(seed), targets.max() + 1, []
    own, scored = np.split(random.permutation(len(photos)), [int(HEAP * len(photos))])
    heap = np.vstack([photos[own], strays])
    asked = picking.most_useful(heap, count) if picks else random.permutation(len(heap))[:count]
    for _ in range(ROUNDS):
        labelled, lost = asked[asked < len(own)], asked[asked >= len(own)]
        probe = ONE_CLASS.probe(heap[labelled], targets[own[labelled]], classes)
        answers = (photos[scored] @ probe[0] + probe[1]).argmax(1)
        results.append((np.mean(answers == targets[scored]), len(lost)))
        rest = np.setdiff1d(np.arange(len(heap)), asked)
        doubts = picking.doubts(picking.scores(heap[rest], probe, False), False)
        known = heap[labelled], heap[lost] if len(lost) else None
        rows = picking.most_useful(heap[rest], count, *known, doubts) if picks else None
        more = random.permutation(rest)[:count] if rows is None else rest[rows]
        asked = np.concatenate([asked, more])
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    seeds, features = range(parser.parse_args().seeds), Features(Network().extractors(0))
    others = features(open_unlabelled(reference_data() / "imagenet-sample"))
    for name, count in PICKS.items():
        split = load_dataset(reference_data() / name).train
        photos = features(split)
        for strays in (others[:0], others):
            for picks in (False, True):
                found = np.array(
                    [rounds(photos, split.targets, strays, count, s, picks) for s in seeds]
                )
                pairs = zip(found[..., 0].mean(0), found[..., 0].std(0), strict=True)
                print(
                    f"{name} and {len(strays)} strays, {count} {'picked' if picks else 'random'}: "
                    + ", ".join(f"{100 * mean:.1f} ± {100 * spread:.1f}" for mean, spread in pairs)
                    + f"; strays among them: {found[..., 1].mean(0).round(1).tolist()}",
                    flush=True,
                )


if __name__ == "__main__":
    main()

"""A detector that needs no training: each cell's class and box follow from its colour."""

import numpy as np
from keras import ops

from nin_keras import Labels
from nin_keras.detection.networks import DenseDetector

HEIGHT, WIDTH, CELL = 96, 160, 8
NAMES = ("rouge é", "blue")
# From a cell's mean red, green and blue. No two of the box's numbers move alike.
LOGITS = np.float32([[6, -3], [-3, -3], [-3, 6]]) / 255, -3
DELTAS = np.float32([[0.3, -0.1, 0.2, -0.3], [0, 0, 0, 0], [-0.2, 0.2, 0.1, 0.3]]) / 255, 0


class SpotDetector(DenseDetector):
    def __init__(self, min_score=0.3):
        size = f"{WIDTH}x{HEIGHT}"
        super().__init__(Labels.from_names(NAMES), size, width=0.125, last_module="3a")
        self.min_score = min_score

    def maps(self, images, training=False):
        def mapped(weights, bias):
            kernel = np.tile(weights / CELL**2, (CELL, CELL, 1, 1))
            cells = ops.conv(images, kernel, strides=CELL) + bias
            return ops.reshape(cells, (-1, HEIGHT * WIDTH // CELL**2, weights.shape[1]))

        return mapped(*LOGITS), mapped(*DELTAS)


def spotted(seed):
    """Four spots that score from 0.9 down to 0.2, each beside a paler one to be suppressed."""
    random, photo = np.random.default_rng(seed), np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    places = random.permutation([(3, 3), (3, 12), (8, 5), (8, 15)]) + random.integers(0, 2, (4, 2))
    for (row, column), strength in zip(places * CELL, (220, 160, 110, 70), strict=True):
        channel = random.choice([0, 2])
        photo[row : row + CELL, column : column + 2 * CELL, channel] = strength - 15
        photo[row : row + CELL, column : column + CELL, channel] = strength
    return photo

import numpy as np
import pytest

from nin_keras.evaluation.objectives import ONE_CLASS


@pytest.mark.parametrize("present", [[0, 1], [1, 3], [0, 2, 3], [2]], ids=str)
def test_a_probe_finds_rare_classes_and_never_picks_absent_ones(present):
    random = np.random.default_rng(0)
    centres = random.uniform(100, 130, (4, 200))

    def draw(counts):
        targets = np.repeat(present, counts)
        return centres[targets] + random.normal(0, 15, (len(targets), 200)), targets

    kernel, bias = ONE_CLASS.probe(*draw([200, 10, 10][: len(present)]), classes=4)
    inputs, targets = draw(50)
    assert ((inputs @ kernel + bias).argmax(1) == targets).mean() > 0.95

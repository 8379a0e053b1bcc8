"""The test-time views of *Going Deeper with Convolutions*, section 7."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nin_keras.resizing import ResizeRule, resize

CROP_COUNTS = (1, 10, 144)
# The paper's short sides, which go with its 224-pixel input and are scaled for any other.
PAPER_INPUT = 224
PAPER_SIDES = (256, 288, 320, 352)


def views(image: np.ndarray, rule: ResizeRule, crops: int) -> np.ndarray:
    """Takes a uint8 RGB image of any size and gives `[crops, height, width, 3]` uint8."""
    if crops == 1:
        return rule.apply(image)[None]
    if crops == 10:
        larger = replace(_enlarged(rule, PAPER_SIDES[0]), stretch=rule.stretch)
        unmirrored = _corners_and_centre(larger.apply(image), rule)
    else:
        unmirrored = []
        for side in PAPER_SIDES:
            for square in _three_squares(image, _enlarged(rule, side)):
                unmirrored += _corners_and_centre(square, rule)
                unmirrored.append(resize(square, rule.height, rule.width))
    return np.stack(unmirrored + [view[:, ::-1] for view in unmirrored])


def largest_view(rule: ResizeRule, crops: int) -> ResizeRule:
    """Returns the largest size to which `views` scales a photo."""
    return rule if crops == 1 else _enlarged(rule, PAPER_SIDES[0 if crops == 10 else -1])


def _enlarged(rule: ResizeRule, side: int) -> ResizeRule:
    scale = side / PAPER_INPUT
    return ResizeRule(round(rule.height * scale), round(rule.width * scale))


def _three_squares(image: np.ndarray, square: ResizeRule) -> Iterator[np.ndarray]:
    """The start, middle and end of the long side. A "square" has the shape of the model's input."""
    # Cutting before scaling keeps a thin panorama from being enlarged whole.
    rows = max(1, round(image.shape[1] * square.height / square.width))
    columns = max(1, round(image.shape[0] * square.width / square.height))
    for part in (image[:rows, :columns], image, image[-rows:, -columns:]):
        yield square.apply(part)


def _corners_and_centre(square: np.ndarray, rule: ResizeRule) -> list[np.ndarray]:
    bottom, right = square.shape[0] - rule.height, square.shape[1] - rule.width
    origins = [(0, 0), (0, right), (bottom, 0), (bottom, right), (bottom // 2, right // 2)]
    return [square[top : top + rule.height, left : left + rule.width] for top, left in origins]

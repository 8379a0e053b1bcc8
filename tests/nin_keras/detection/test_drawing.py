import numpy as np
import pytest
from PIL import ImageColor

from nin_keras.detection.drawing import PALETTE, Mark, draw_boxes

BOX = np.array([0.25, 0.25, 0.75, 0.75])


def drawn(marks, background=(128, 128, 128)):
    return np.asarray(draw_boxes(np.full((480, 640, 3), background, np.uint8), marks, 640))


def pixels_of(picture, colour):
    return (picture == ImageColor.getrgb(colour)).all(-1)


def test_a_box_shows_on_a_photo_of_its_own_colour():
    picture = drawn([Mark(BOX, "", PALETTE[0])], ImageColor.getrgb(PALETTE[0]))
    rows, columns = np.nonzero(pixels_of(picture, "black"))
    assert [columns.min(), rows.min(), columns.max(), rows.max()] == [159, 119, 481, 361]


def test_dashes_break_every_side():
    line = pixels_of(drawn([Mark(BOX, "", PALETTE[0], dashed=True)]), PALETTE[0])
    for side in (line[120, 160:480], line[360, 160:480], line[120:360, 160], line[120:360, 480]):
        assert side.mean() == pytest.approx(0.6, abs=0.05)


def test_labels_of_boxes_in_one_place_do_not_hide_each_other():
    def label_area(colour, others):
        named, bare = ([Mark(BOX, text, colour), *others] for text in ("cell 90%", ""))
        return (pixels_of(drawn(named), colour) & ~pixels_of(drawn(bare), colour)).sum()

    others = [Mark(BOX, "cell 90%", colour) for colour in PALETTE[1:4]]
    assert label_area(PALETTE[0], others) > 0.8 * label_area(PALETTE[0], []) > 400


def test_a_long_name_keeps_its_score_and_leaves_the_photo_visible():
    first, second = (drawn([Mark(BOX, "猫\n" * 500 + end, PALETTE[0])]) for end in ("11%", "99%"))
    assert (first != second).any()
    assert (first != 128).any(-1).mean() < 0.05


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (40, 30)])
def test_boxes_of_any_size_can_be_drawn_on_photos_of_any_shape(shape):
    boxes = np.array([[0, 0, 1, 1], [1, 1, 1, 1], [0.5, 0.5, 0.501, 0.9]])
    marks = [Mark(box, "name", PALETTE[0], dashed) for box in boxes for dashed in (False, True)]
    photo = np.full((*shape, 3), 128, np.uint8)
    assert (np.asarray(draw_boxes(photo, marks, 900)) != photo).any()

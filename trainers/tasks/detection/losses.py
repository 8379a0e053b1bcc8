"""The default detector's losses. Each is a mean over images, so any split of a batch agrees."""

import tensorflow as tf

from nin_keras.detection.boxes import area, intersection, iou
from nin_keras.detection.data.batches import IGNORED
from nin_keras.detection.networks.regions import moved

CELLS_PER_OBJECT = 8
# The spread of the preference for central cells: a share of the object's size, and of an anchor's.
SPREAD, LEAST_SPREAD = 0.25, 0.2
OVERLAP_POWER = 4
CROWDING = 0.5
TINY = 1e-9


def detection_losses(
    logits: tf.Tensor, deltas: tf.Tensor, anchors: tf.Tensor, boxes: tf.Tensor, classes: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the losses of the class maps and of the boxes.

    Args:
        logits: `[N, cells, classes]`.
        deltas: `[N, cells, 4]`.
        anchors: `[cells, 4]`, each centred on its cell.
        boxes: `[N, objects, 4]`.
        classes: `[N, objects]`, below 0 for objects that do not count.
    """
    found, scores = moved(anchors, deltas), tf.sigmoid(logits)
    centres, sizes = _centres(boxes)[:, :, None], (boxes[..., 2:] - boxes[..., :2])[:, :, None]
    offsets = _centres(anchors) - centres
    spreads = tf.maximum(SPREAD * sizes, LEAST_SPREAD * (anchors[0, 2:] - anchors[0, :2]))
    distances = tf.reduce_sum((offsets / spreads) ** 2, -1)
    owners, quality, weights = _assign(
        *map(tf.stop_gradient, (found, scores)), distances, boxes, classes
    )

    wanted = quality[..., None] * tf.one_hot(
        tf.gather(classes, owners, batch_dims=1), logits.shape[-1]
    )
    within = tf.reduce_all(2 * tf.abs(offsets) <= sizes, -1)
    unsure = tf.reduce_any(within & (classes == IGNORED)[..., None], 1) & (weights == 0)
    # The quality focal loss (Li et al., 2020), which spends nothing on easy background.
    focus = tf.where(unsure[..., None], 0.0, (scores - wanted) ** 2)
    mistakes = tf.reduce_sum(focus * tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits), -1)
    misfit = weights * giou_loss(found, tf.gather(boxes, owners, batch_dims=1))

    objects = tf.reduce_sum(tf.cast(classes >= 0, tf.float32), -1)
    scale = CELLS_PER_OBJECT * tf.maximum(objects, 1) ** CROWDING
    return tuple(tf.reduce_mean(tf.reduce_sum(each, -1) / scale) for each in (mistakes, misfit))


def _assign(found, scores, distances, boxes, classes):
    overlaps = iou(boxes[:, :, None], found[:, None], tf)
    own_scores = tf.gather(tf.transpose(scores, [0, 2, 1]), tf.maximum(classes, 0), batch_dims=1)
    merit = (
        0.5 * tf.math.log(own_scores + TINY)
        + OVERLAP_POWER * tf.math.log(overlaps + 0.01)
        - distances / 2
    )
    best = tf.math.top_k(merit, min(CELLS_PER_OBJECT, merit.shape[-1])).values
    chosen = (merit >= best[..., -1:]) & (classes >= 0)[..., None]
    owners = tf.argmax(tf.where(chosen, overlaps, -1.0), 1)
    quality = tf.reduce_max(tf.where(chosen, overlaps, 0.0), 1)
    return owners, quality, tf.cast(tf.reduce_any(chosen, 1), tf.float32)


def giou_loss(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """One less the generalised IoU (Rezatofighi et al., 2019), which also guides disjoint boxes."""
    shared = intersection(a, b, tf)
    union = area(a) + area(b) - shared + TINY
    hull = tf.concat([tf.minimum(a, b)[..., :2], tf.maximum(a, b)[..., 2:]], -1)
    return 2 - shared / union - union / (area(hull) + TINY)


def _centres(boxes: tf.Tensor) -> tf.Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2

"""The fast detector's losses. Each is a mean over images, so that any split of a batch agrees."""

import tensorflow as tf

from nin_keras.detection.boxes import area, intersection, iou
from nin_keras.detection.data.batches import IGNORED

FOREGROUND_OVERLAP = 0.5
# The spread of an object's heat: a share of its size, and no less than a share of a cell.
SPREAD = 0.1
LEAST_SPREAD = 0.6
TINY = 1e-9


def proposal_losses(
    logits: tf.Tensor, proposed: tf.Tensor, anchors: tf.Tensor, boxes: tf.Tensor, classes: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Of each cell's objectness, against a Gaussian at each object's centre, and of its box.

    Args:
        logits: `[N, cells]`.
        proposed: `[N, cells, 4]`.
        anchors: `[cells, 4]`, each centred on its cell.
        boxes: `[N, objects, 4]`.
        classes: `[N, objects]`, below 0 for objects that do not count.
    """
    cell = anchors.shape[0] ** -0.5
    cells = (anchors[None, :, None, :2] + anchors[None, :, None, 2:]) / 2
    corners, sizes = boxes[:, None, :, :2], boxes[:, None, :, 2:] - boxes[:, None, :, :2]
    offsets = cells - (corners + sizes / 2)
    distances = tf.reduce_sum((offsets / tf.maximum(SPREAD * sizes, LEAST_SPREAD * cell)) ** 2, -1)
    counted = tf.cast(classes >= 0, tf.float32)
    # The nearest cell gets 1, however small the object.
    heat = tf.exp((tf.reduce_min(distances, 1, keepdims=True) - distances) / 2) * counted[:, None]
    wanted, owner = tf.reduce_max(heat, -1), tf.argmax(heat, -1)
    objects = tf.maximum(tf.reduce_sum(counted, -1), 1)

    within = tf.reduce_all(2 * tf.abs(offsets) <= sizes, -1)
    unsure = tf.reduce_any(within & (classes == IGNORED)[:, None], -1) & (wanted < 0.1)
    # The quality focal loss (Li et al., 2020), which spends nothing on easy background.
    focus = tf.where(unsure, 0.0, (tf.sigmoid(logits) - wanted) ** 2)
    objectness = focus * tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits)

    shares = wanted / tf.gather(tf.reduce_sum(heat, 1) + TINY, owner, batch_dims=1)
    misfit = shares * giou_loss(proposed, tf.gather(boxes, owner, batch_dims=1))
    return _mean_of(objectness, objects), _mean_of(misfit, objects)


def region_losses(
    logits: tf.Tensor, refined: tf.Tensor, regions: tf.Tensor, boxes: tf.Tensor, classes: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor]:
    """Of each region's class, with the background last, and of its refined box."""
    pairs = regions[:, :, None], boxes[:, None]
    overlaps = iou(*pairs, tf) * tf.cast(classes >= 0, tf.float32)[:, None]
    nearest, shows_object = (
        tf.argmax(overlaps, -1),
        tf.reduce_max(overlaps, -1) >= FOREGROUND_OVERLAP,
    )
    wanted = tf.where(shows_object, tf.gather(classes, nearest, batch_dims=1), logits.shape[-1] - 1)
    covered = intersection(*pairs, tf) > FOREGROUND_OVERLAP * area(pairs[0])
    unsure = tf.reduce_any(covered & (classes == IGNORED)[:, None], -1) & ~shows_object
    mistakes = tf.where(unsure, 0.0, tf.nn.sparse_softmax_cross_entropy_with_logits(wanted, logits))

    foreground = tf.cast(shows_object, tf.float32)
    misfit = foreground * giou_loss(refined, tf.gather(boxes, nearest, batch_dims=1))
    return tf.reduce_mean(mistakes), _mean_of(misfit, tf.maximum(tf.reduce_sum(foreground, -1), 1))


def giou_loss(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """One less the generalised IoU (Rezatofighi et al., 2019), which also guides disjoint boxes."""
    shared = intersection(a, b, tf)
    union = area(a) + area(b) - shared + TINY
    hull = tf.concat([tf.minimum(a, b)[..., :2], tf.maximum(a, b)[..., 2:]], -1)
    return 2 - shared / union - union / (area(hull) + TINY)


def _mean_of(values: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.reduce_sum(values, -1) / counts)

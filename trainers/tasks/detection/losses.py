"""The default detector's losses. Each is a mean over images, so any split of a batch agrees."""

import tensorflow as tf

from nin_keras.detection.boxes import area, intersection, iou
from nin_keras.detection.data.batches import IGNORED
from nin_keras.detection.networks.regions import moved

CELLS_PER_OBJECT = 8
# The spread of the preference for central cells: a share of the object's size, and of an anchor's.
SPREAD, LEAST_SPREAD = 0.25, 0.2
SCORE_POWER, OVERLAP_POWER = 0.5, 4
# Below this, an overlap says nothing of which cell suits an object, and nearness decides.
LEAST_OVERLAP = 0.01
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
    sizes = (boxes[..., 2:] - boxes[..., :2])[:, :, None]
    offsets = _centres(anchors) - _centres(boxes)[:, :, None]
    spreads = tf.maximum(SPREAD * sizes, LEAST_SPREAD * (anchors[0, 2:] - anchors[0, :2]))
    distances = tf.reduce_sum((offsets / spreads) ** 2, -1)
    overlaps = iou(boxes[:, :, None], tf.stop_gradient(found)[:, None], tf)
    claims = _claims(tf.stop_gradient(scores), overlaps, distances, classes)
    # A cell that several objects claim goes to the one that it fits best.
    fits = tf.where(claims, overlaps, -1.0)
    owners, is_claimed = tf.argmax(fits, 1), tf.reduce_any(claims, 1)

    own_class = tf.one_hot(tf.gather(classes, owners, batch_dims=1), logits.shape[-1])
    wanted = own_class * tf.nn.relu(tf.reduce_max(fits, 1))[..., None]
    within = tf.reduce_all(2 * tf.abs(offsets) <= sizes, -1)
    unsure = tf.reduce_any(within & (classes == IGNORED)[..., None], 1) & ~is_claimed
    # The quality focal loss (Li et al., 2020), which spends nothing on easy background.
    focus = tf.where(unsure[..., None], 0.0, (scores - wanted) ** 2)
    mistakes = tf.reduce_sum(focus * tf.nn.sigmoid_cross_entropy_with_logits(wanted, logits), -1)
    misfit = tf.where(is_claimed, giou_loss(found, tf.gather(boxes, owners, batch_dims=1)), 0.0)

    # A crowded image counts for more than others, but not for as much as its objects.
    objects = tf.reduce_sum(tf.cast(classes >= 0, tf.float32), -1, keepdims=True)
    scale = CELLS_PER_OBJECT * tf.sqrt(tf.maximum(objects, 1))
    of_images = tf.reduce_sum(tf.stack([mistakes, misfit]) / scale, -1)
    return tf.reduce_mean(of_images[0]), tf.reduce_mean(of_images[1])


def _claims(
    scores: tf.Tensor, overlaps: tf.Tensor, distances: tf.Tensor, classes: tf.Tensor
) -> tf.Tensor:
    """Returns `[N, objects, cells]`: the cells near each object that already answer it best.

    This is task-aligned assignment (Feng et al., 2021).
    """
    own_scores = tf.gather(tf.transpose(scores, [0, 2, 1]), tf.maximum(classes, 0), batch_dims=1)
    merit = SCORE_POWER * tf.math.log(own_scores + TINY) - distances / 2
    merit += OVERLAP_POWER * tf.math.log(overlaps + LEAST_OVERLAP)
    least = tf.math.top_k(merit, CELLS_PER_OBJECT).values[..., -1:]
    return (merit >= least) & (classes >= 0)[..., None]


def giou_loss(a: tf.Tensor, b: tf.Tensor) -> tf.Tensor:
    """One less the generalised IoU (Rezatofighi et al., 2019), which also guides disjoint boxes."""
    shared = intersection(a, b, tf)
    union = area(a) + area(b) - shared + TINY
    hull = tf.concat([tf.minimum(a, b)[..., :2], tf.maximum(a, b)[..., 2:]], -1)
    return 2 - shared / union - union / (area(hull) + TINY)


def _centres(boxes: tf.Tensor) -> tf.Tensor:
    return (boxes[..., :2] + boxes[..., 2:]) / 2

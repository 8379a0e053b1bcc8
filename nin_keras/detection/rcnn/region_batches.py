"""R-CNN's training batches: warped regions, of which a quarter show an object."""

import numpy as np
import tensorflow as tf

from nin_keras.data.dataset import Split
from nin_keras.data.pipeline.augmentation import Augmentation
from nin_keras.data.pipeline.colour import COLOUR_DRAWS
from nin_keras.data.pipeline.decoding import reader_of
from nin_keras.data.pipeline.order import AUGMENT, Plan, batch_plans, load_each, without_autograph
from nin_keras.detection.boxes import Objects, area, intersection, iou
from nin_keras.detection.data.batches import vary
from nin_keras.detection.rcnn.selective_search import propose
from nin_keras.detection.warping import warp_region
from nin_keras.progress import progress
from nin_keras.threads import parallel_map

FOREGROUND_IOU = 0.5
REGIONS_PER_FOREGROUND = 4
DRAWS = {"region": 1, "mirror": 1, "colour": COLOUR_DRAWS}


class LabelledRegions:
    """Every proposal and true box of some photos, with the class that it shows."""

    def __init__(self, data: Split, background: int) -> None:
        def of_photo(index: int) -> tuple[np.ndarray, np.ndarray]:
            proposals = propose(data.image(index))
            return label_regions(proposals, data.targets[index], background)

        labelled = parallel_map(of_photo, range(len(data)))
        boxes, classes = zip(*progress(labelled, "Selective search", total=len(data)), strict=True)
        photos = np.repeat(np.arange(len(data), dtype=np.int32), list(map(len, classes)))
        targets = np.concatenate(classes).astype(np.int32)
        order = np.argsort(targets == background, kind="stable")
        self._foreground = int((targets != background).sum())
        self._columns = [tf.constant(x[order]) for x in (photos, np.concatenate(boxes), targets)]
        self._reader = reader_of(data)

    def batches(
        self,
        size: int,
        augmentation: Augmentation,
        batch_size: int,
        *,
        seed: int,
        start: int = 0,
        shard: int = 0,
        shards: int = 1,
    ) -> tf.data.Dataset:
        """An endless stream of (images, targets). The keywords are as for `training_batches`."""
        foreground, background = self._foreground, len(self._columns[0]) - self._foreground

        def load(plan: Plan) -> tuple[tf.Tensor, tf.Tensor]:
            shows_object = (plan["index"] % REGIONS_PER_FOREGROUND == 0) | (background == 0)
            first, count = tf.unstack(
                tf.where(shows_object, [0, foreground], [foreground, background])
            )
            place = tf.cast(plan["region"][0] * tf.cast(count, tf.float32), tf.int32)
            row = first + tf.minimum(place, count - 1)
            photo, box, target = (tf.gather(column, row) for column in self._columns)
            image = warp_region(self._reader.whole(photo), box, size)
            return vary(image, plan, augmentation)[0], target

        def slots(step: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return step, step * batch_size + tf.range(batch_size, dtype=tf.int64)

        steps = tf.data.Dataset.counter(start).map(without_autograph(slots))
        plans = batch_plans(steps, {AUGMENT: DRAWS}, batch_size, seed, shard, shards)
        return load_each(plans, load, batch_size // shards).prefetch(2)


def label_regions(
    proposals: np.ndarray, objects: Objects, background: int
) -> tuple[np.ndarray, np.ndarray]:
    """The regions to learn from, and their classes. Those on an ignored object are dropped."""
    truths, ignored = objects.boxes[objects.counted], objects.boxes[~objects.counted]
    boxes = np.concatenate([truths, proposals])
    # One more column, which wins wherever no object overlaps enough.
    ious = np.column_stack([iou(boxes[:, None], truths), np.full(len(boxes), FOREGROUND_IOU)])
    classes = np.append(objects.classes[objects.counted], background)[ious.argmax(1)]
    covered = intersection(boxes[:, None], ignored).max(1, initial=0) / area(boxes)
    kept = (classes != background) | (covered < FOREGROUND_IOU)
    return boxes[kept], classes[kept]

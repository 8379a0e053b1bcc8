"""A detector's targets."""

import json

import numpy as np

from nin_keras.data.targets import Targets
from nin_keras.labels import Labels


class Boxes(Targets):
    """`values` holds an `Objects` for each photo."""

    # The same photos are then divided alike in every format of annotations.
    splits_by_name = True

    def classes_shown(self) -> np.ndarray:
        pairs = [
            (photo, target)
            for photo, objects in enumerate(self.values)
            for target in np.unique(objects.classes[objects.counted])
        ]
        return np.array(pairs, int).reshape(-1, 2)

    def digest(self, labels: Labels, held_out: np.ndarray) -> bytes:
        tables = (np.column_stack([o.boxes, o.classes, o.difficult, o.crowd]) for o in self.values)
        boxes = b"".join(table.astype("<f4").tobytes() + b";" for table in tables)
        return json.dumps(labels.names).encode() + held_out.tobytes() + boxes

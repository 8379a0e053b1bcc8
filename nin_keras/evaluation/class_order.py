"""Notices when numbered classes may not be in the order of their numbers.

A model without labels has its outputs called "0", "1", "2", …. Keras, like our own readers, sorts
class folders as text, so its third output may be the folder "10". No file records which it is.
"""

import numpy as np

from nin_keras.labels import Labels, numbered_labels

CLASSES_SHOWN = 6


def other_orders(data: Labels, model: Labels) -> list[tuple[str, ...]]:
    """What else the model's outputs could stand for, if they are only numbered."""
    classes = len(model)
    if model != numbered_labels(classes) or data == model or data.ids != data.names:
        return []
    from_one = tuple(str(number + 1) for number in range(classes))
    orders = dict.fromkeys([tuple(sorted(model.ids)), tuple(sorted(from_one)), from_one])
    return [order for order in orders if order != model.ids and set(data.ids) <= set(order)]


def class_order_warning(
    data: Labels, model: Labels, targets: np.ndarray, predicted: np.ndarray
) -> str | None:
    """A warning if the answers fit another order better. Classes are positions in `model`."""
    orders = other_orders(data, model)
    if not orders:
        return None
    truth = np.array(model.ids)[targets]
    top1 = {order: np.mean(np.array(order)[predicted] == truth) for order in (model.ids, *orders)}
    best = max(top1, key=top1.__getitem__)
    if best == model.ids:
        return None
    return (
        f"The model has no class names, so its outputs were taken to be {_shown(model.ids)}, which "
        f"gives a top-1 of {top1[model.ids]:.1%}. In the order of sorted folders, {_shown(best)}, "
        f"it is {top1[best]:.1%}. Give the classes, in the order of training, as `labels`."
    )


def unnamed_outputs_warning(model: Labels) -> str | None:
    """A warning for where there are no true classes to try the orders on."""
    as_folders = tuple(sorted(model.ids))
    if model != numbered_labels(len(model)) or as_folders == model.ids:
        return None
    return (
        f"A model's outputs are taken to be the classes {_shown(model.ids)}. If it was trained on "
        f"numbered folders, they are {_shown(as_folders)}: give those as `labels`."
    )


def _shown(ids: tuple[str, ...]) -> str:
    return ", ".join(ids[:CLASSES_SHOWN]) + (", …" if len(ids) > CLASSES_SHOWN else "")

"""Opens any Keras 3 image classifier as a `Classifier`: RGB in 0–255 in, probabilities out."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from nin_keras.errors import InputError
from nin_keras.labels import Labels, numbered_labels, own_or_given
from nin_keras.layers.two_classes import TwoClasses
from nin_keras.logs import get_logger
from nin_keras.models.classifier import Classifier, as_labels
from nin_keras.models.description import CLASSIFICATION
from nin_keras.models.foreign.inference_mode import in_inference_mode, run_for_inference
from nin_keras.models.foreign.output_activation import (
    LOGITS,
    UNKNOWN,
    before_activation,
    output_activation,
)
from nin_keras.models.model_file import load_model, task_of
from nin_keras.resizing import RANGE_EXAMPLES, height_and_width, parse_input_range

log = get_logger(__name__)

PIXEL_RANGE = (0.0, 255.0)
# Marks a model that has been adapted here already.
RGB_INPUT = "rgb_image"
ADDED_ACTIVATION = "to_probabilities"
# ITU-R BT.601, as in Pillow's and TensorFlow's conversions to grey.
LUMA = (0.299, 0.587, 0.114)
# How far beyond the input's range the probes go, to drive any logits out of 0 to 1.
PROBE_GAINS = (1, 1, 30, -30)


class LogitsError(InputError):
    """A model's scores are no probabilities, and nobody has said that they are logits."""


def load_classifier(
    model: keras.Model | str | Path,
    *,
    input_range: str | Sequence[float] | None = None,
    labels: Labels | Sequence[str] | None = None,
    from_logits: bool = False,
    image_size: int | str | None = None,
    _file: Path | None = None,
) -> Classifier:
    """Returns a `Classifier` that takes RGB in 0–255 at a fixed size and gives probabilities.

    A model that already does so comes back as it is. Any other shares its layers with the result.
    A sigmoid's scores stay as they are, and a single output p becomes two classes, [1 - p, p].

    Args:
        model: A Keras model, or a .keras file, which is opened in safe mode.
        input_range: The values that the model expects for black and white, as (-1, 1) or "-1,1".
            A plain Keras model needs it. The builders' models scale their own input.
        labels: For a model that has none: its classes in output order.
        from_logits: Says that a plain Keras model ends without a softmax or a sigmoid.
        image_size: For a model that takes images of any size: a side, or "WIDTHxHEIGHT".
    """
    if not isinstance(model, keras.Model):
        model, _file = load_model(Path(model).expanduser()), Path(model)
    origin = str(_file or f"The model '{model.name}'")
    require_classifier(model, origin)
    ours = model if isinstance(model, Classifier) else None
    height, width, channels = _input_shape(model, origin, image_size)
    low, high = _input_range(ours, origin, input_range)
    outputs = _outputs(model, origin)
    own = numbered_labels(max(outputs, 2)) if ours is None else ours.labels
    given = as_labels(labels)
    if outputs == 1:
        own, given = _with_negative(own), given and _with_negative(given)
    labels = own_or_given(own, given, origin)

    body = in_inference_mode(model)
    if ours is not None and ours.builder:
        activation = output_activation(ours.outputs[0])
    else:
        activation = _probed_activation(body, (height, width, channels), low, high, origin)
    if outputs == 1 and activation == "softmax":
        raise InputError(
            f"{origin} ends in a softmax of one output, which is always 1. Train it with a sigmoid."
        )
    if ours is None:
        _check_from_logits(activation, from_logits, origin)
    same_input = model.inputs[0].shape[1:] == (height, width, 3) and (low, high) == PIXEL_RANGE
    same_output = activation != LOGITS and outputs > 1
    same_labels = ours is not None and labels.to_json() == ours.labels.to_json()
    if ours is not None and body is ours and same_input and same_output and same_labels:
        return ours

    images = keras.Input((height, width, 3), dtype="float32", name=RGB_INPUT)
    x = _to_grey(images) if channels == 1 else images
    if (low, high) != PIXEL_RANGE:
        x = keras.layers.Rescaling((high - low) / 255, low, dtype="float32", name="to_range")(x)
    # Layer by layer, not as one nested model, so that class maps can reach inside.
    x = keras.Function(body.inputs[0], body.outputs[0]).call(x)
    if activation == LOGITS:
        kind = "sigmoid" if outputs == 1 or labels.multi_label else "softmax"
        x = keras.layers.Activation(kind, dtype="float32", name=ADDED_ACTIVATION)(x)
    if outputs == 1:
        x = TwoClasses(dtype="float32", name="to_two_classes")(x)
    adapted = Classifier(images, x, name=model.name, labels=labels)
    if ours is not None:
        adapted._describe(crop_fraction=ours.crop_fraction, stretch=ours.stretch)
    adapted.has_new_top = ours is not None and ours.has_new_top
    return adapted


def for_data(model: Classifier, data: Labels) -> Classifier:
    """Makes a loaded model multi-label if the data is, unless it has a softmax of its own."""
    scores, is_added = model.outputs[0], model.layers[-1].name == ADDED_ACTIVATION
    has_softmax = output_activation(scores) == "softmax"
    if not data.multi_label or model.labels.multi_label or (has_softmax and not is_added):
        return model
    rule: dict[str, Any] = {"crop_fraction": model.crop_fraction, "stretch": model.stretch}
    outputs = before_activation(scores) if has_softmax else scores
    labels = model.labels.marked_like(data)
    return load_classifier(Classifier(model.inputs, outputs, model.name, labels=labels, **rule))


def require_classifier(model: keras.Model, origin: str) -> None:
    if (task := task_of(model)) != CLASSIFICATION:
        raise InputError(f"{origin} is a model for {task}. Give one for {CLASSIFICATION}.")


def _input_shape(model: keras.Model, origin: str, size: int | str | None) -> tuple[int, int, int]:
    shapes = [x.shape for x in getattr(model, "inputs", None) or []]
    if len(shapes) != 1 or len(shapes[0]) != 4 or shapes[0][-1] not in (1, 3):
        raise InputError(
            f"{origin} must be built on one keras.Input of [batch, height, width, 1 or 3] images. "
            f"Its inputs are: {shapes or 'not declared'}."
        )
    _, height, width, channels = shapes[0]
    if size:
        rows, columns = height_and_width(size)
        if height not in (None, rows) or width not in (None, columns):
            raise InputError(f"{origin} takes {width}×{height} images. Drop `image_size={size}`.")
        height, width = rows, columns
    if not height or not width:
        raise InputError(f"{origin} takes images of any size. Choose one with `image_size`.")
    return height, width, channels


def _outputs(model: keras.Model, origin: str) -> int:
    shapes = [x.shape for x in model.outputs]
    if isinstance(model, Classifier) and not model.builder_arguments.get("include_top", True):
        raise InputError(f"{origin} gives features, not classes. Build it with include_top=True.")
    if len(shapes) != 1 or len(shapes[0]) != 2 or not shapes[0][1]:
        raise InputError(
            f"{origin} must have one output, with a score for each class or one score for two. "
            f"Its outputs are: {shapes}."
        )
    return shapes[0][1]


def _with_negative(labels: Labels) -> Labels:
    """Turns the one name of a single output, "cracked", into "not cracked" and "cracked"."""
    if len(labels) != 1:
        return labels
    return Labels((f"not {labels.ids[0]}", *labels.ids), (f"not {labels.names[0]}", *labels.names))


def _input_range(ours: Classifier | None, origin: str, given: Any) -> tuple[float, float]:
    # An ensemble passes the same range to all of its models, so ours must not mind it.
    if ours is not None and (given is None or ours.builder or ours.layers[0].name == RGB_INPUT):
        return PIXEL_RANGE
    if given is None:
        raise InputError(
            f"{origin} does not say what pixel values it expects. Give {RANGE_EXAMPLES}."
        )
    return parse_input_range(given)


def _probed_activation(
    model: keras.Model, shape: tuple[int, ...], low: float, high: float, origin: str
) -> str:
    """Runs the model too, since an activation or a training mode can hide inside any layer."""
    count = model.inputs[0].shape[0] or len(PROBE_GAINS)
    images = np.random.default_rng(0).uniform(low, high, (count, *shape))
    gains = np.resize(PROBE_GAINS, (count, 1, 1, 1))
    scores = run_for_inference(model, (images * gains).astype("float32"), origin)
    activation = output_activation(model.outputs[0])
    if activation not in (LOGITS, UNKNOWN):
        return activation
    # A model need not be finite outside its input's range.
    scores = scores[np.isfinite(scores).all(-1) | (gains.ravel() == 1)]
    if not ((scores >= 0) & (scores <= 1)).all():
        return LOGITS
    # The tolerance is for bfloat16.
    if scores.shape[-1] > 1 and np.allclose(scores.sum(-1), 1, atol=0.02):
        return "softmax"
    return "sigmoid" if activation == UNKNOWN else LOGITS


def _check_from_logits(activation: str, from_logits: bool, origin: str) -> None:
    if activation == LOGITS and not from_logits:
        raise LogitsError(
            f"{origin} gives scores that are not probabilities. If they are logits, add "
            "`from_logits=True`."
        )
    if activation == "softmax" and from_logits:
        raise InputError(f"{origin} already gives probabilities. Drop `from_logits`.")
    if activation != LOGITS and from_logits:
        log.warning("%s already gives a sigmoid's scores, so `from_logits` is ignored.", origin)


def _to_grey(images: Any) -> Any:
    luma = keras.layers.Conv2D(1, 1, use_bias=False, trainable=False, dtype="float32", name="grey")
    grey = luma(images)
    luma.set_weights([np.reshape(LUMA, (1, 1, 3, 1))])
    return grey

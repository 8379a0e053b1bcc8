import threading
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

import h5py
import keras
import numpy as np
from keras import ops

from nin_keras.errors import InputError
from nin_keras.labels import Labels, numbered_labels
from nin_keras.layers import AuxiliaryHead, ZCAWhitening
from nin_keras.layers.auxiliary_head import WeightedLogits, collecting_logits
from nin_keras.layers.composite import TRAINABLE_PARTS
from nin_keras.layers.two_classes import TwoClasses
from nin_keras.layers.unknown_class import UnknownClass
from nin_keras.models.description import CLASSIFICATION, Description
from nin_keras.models.foreign import graph
from nin_keras.models.foreign.output_activation import (
    ACTIVATIONS,
    before_activation,
    output_activation,
)
from nin_keras.models.sublayers import weighted_layers
from nin_keras.resizing import ResizeRule
from nin_keras.weights.hdf5 import write_description

SMALLEST_PROBABILITY = 1e-30
IMAGES_AT_ONCE = 256


class _Pending(threading.local):
    """Carries auxiliary logits from a forward pass to `compute_loss`, which Keras calls next."""

    def __init__(self) -> None:
        self.logits: WeakKeyDictionary[Classifier, WeightedLogits] = WeakKeyDictionary()


_pending = _Pending()


@keras.saving.register_keras_serializable("nin_keras")
class Classifier(keras.Model):
    """A functional model that knows its classes, and trains its auxiliary heads in plain `fit`.

    Each `AuxiliaryHead` adds the compiled loss of its own prediction, times its weight. The
    commands give a `Classifier` RGB in 0–255, so put any scaling inside it.

    Args:
        inputs: One `keras.Input` for images.
        outputs: One tensor of logits, or of probabilities from a softmax or a sigmoid.
        labels: The classes in output order, as `Labels` or as names. A single output is the
            probability of the second of two.
        crop_fraction: How much of a photo's tighter side the input should span.
        stretch: Whether the input is the whole photo, stretched as MediaPipe does it, and no crop.

    Example:
        >>> images = keras.Input((32, 32, 3))
        >>> x = keras.layers.Conv2D(8, 3, activation="relu")(images)
        >>> x = keras.layers.GlobalAveragePooling2D()(AuxiliaryHead(classes=2)(x))
        >>> outputs = keras.layers.Dense(2, activation="softmax")(x)
        >>> Classifier(images, outputs, labels=["cat", "dog"]).labels.names
        ('cat', 'dog')
    """

    task = CLASSIFICATION

    def __init__(
        self,
        inputs: Any,
        outputs: Any,
        name: str | None = None,
        *,
        labels: Labels | Sequence[str] | None = None,
        crop_fraction: float = 1.0,
        stretch: bool = False,
        **kwargs: Any,
    ) -> None:
        inputs, outputs = keras.tree.flatten(inputs), keras.tree.flatten(outputs)
        if len(inputs) != 1 or len(outputs) != 1:
            raise InputError(
                f"A Classifier has one input and one output, and received {len(inputs)} and "
                f"{len(outputs)}. An auxiliary head goes in line: x = AuxiliaryHead(classes)(x)."
            )
        original = vars(outputs[0]).pop("_cloned_from", None)
        super().__init__(inputs[0], outputs[0], name=name, **kwargs)
        labels = as_labels(labels)
        self._check(labels, crop_fraction, stretch)
        self._description = Description(labels, crop_fraction, stretch=stretch)
        if original is not None:
            self._description, self.task = original._description_for(self), original.task
        # False once stored weights have supplied the last layer.
        self.has_new_top = True
        logits = before_activation(self.outputs[0])
        self._activation = output_activation(self.outputs[0])
        self._activation_is_inside = logits is self.outputs[0]
        # The bound method, since Keras would take the model itself for one more layer to save.
        self._without_activation = keras.Model(self.inputs[0], logits, name=self.name).__call__

    @property
    def labels(self) -> Labels:
        """The classes in output order. They are "0", "1", … if none were given."""
        known = self._description
        labels = known.labels or numbered_labels(max(self.output_shape[-1], 2))
        return replace(labels, multi_label=True) if known.multi_label else labels

    @property
    def resize_rule(self) -> ResizeRule:
        _, height, width, _ = self.input_shape
        if height is None or width is None:
            raise InputError("This model takes images of any size. Build it with an `input_shape`.")
        return ResizeRule(height, width, self.crop_fraction, self.stretch)

    @property
    def crop_fraction(self) -> float:
        return self._description.crop_fraction

    @property
    def stretch(self) -> bool:
        return self._description.stretch

    @property
    def builder(self) -> str | None:
        """The family, such as "NIN", whose function in `nin_keras` made it. None for your own."""
        return self._description.builder

    @property
    def builder_arguments(self) -> dict[str, Any]:
        """The keywords with which `builder` makes this network again, untrained."""
        known = self._description
        shared = {"labels": known.labels, "crop_fraction": known.crop_fraction}
        shared |= {"stretch": True} if known.stretch else {}
        return known.arguments | shared if known.builder else {}

    @property
    def top_variables(self) -> list[keras.Variable]:
        """The kernel and bias of the last layer that has weights."""
        main = [x for x in self.layers if not isinstance(x, AuxiliaryHead | UnknownClass)]
        return [top for layer in main for top in weighted_layers(layer)][-1].weights

    def logits(self, images: Any, training: bool = False) -> tuple[Any, WeightedLogits]:
        """Returns float32 logits, and in training (loss weight, logits) for each auxiliary head."""
        with collecting_logits() as auxiliary:
            outputs = ops.cast(self._without_activation(images, training=training), "float32")
        if self._activation_is_inside and self._activation == "softmax":
            outputs = _log(outputs)
        elif self._activation_is_inside and self._activation == "sigmoid":
            outputs = _log(outputs) - _log(1 - outputs)
        return outputs, auxiliary

    def adapt(self, batches: np.ndarray | Iterable[Any]) -> None:
        """Fits the model's `ZCAWhitening`, if it has one, to training images in 0–255."""
        if isinstance(batches, np.ndarray):
            batches = np.split(batches, range(IMAGES_AT_ONCE, len(batches), IMAGES_AT_ONCE))
        for node in graph.nodes(self):
            if isinstance(node.operation, ZCAWhitening):
                before = keras.Model(self.inputs[0], node.input_tensors[0])
                node.operation.adapt(map(before, batches))

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if not self.compiled:
            # No `compute_loss` will follow. Unless an outer Classifier collects, the heads warn.
            return super().call(inputs, training=training, mask=mask)
        with collecting_logits() as auxiliary:
            outputs = super().call(inputs, training=training, mask=mask)
        _pending.logits[self] = auxiliary
        return outputs

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Any:
        loss = super().compute_loss(x, y, y_pred, sample_weight, training)
        activation = self._activation if self._activation in ACTIVATIONS.values() else "linear"
        for weight, logits in _pending.logits.pop(self, []):
            prediction = keras.activations.get(activation)(logits)
            # Not `super().compute_loss`, which would count the regularizers again.
            loss = loss + weight * self._compile_loss(y, prediction, sample_weight)
        return loss

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"description": self._description.to_json(self.task)}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        config = dict(config)
        stored = config.pop("description")
        description = Description.from_json(stored)
        model = super().from_config(config, custom_objects)
        model._description, model.task = description, stored.get("task", cls.task)
        return model

    def save_weights(self, filepath: str | Path, *args: Any, **kwargs: Any) -> None:
        """Saves as Keras does. A .weights.h5 file also keeps the labels and the resize rule."""
        super().save_weights(filepath, *args, **kwargs)
        if h5py.is_hdf5(filepath):
            write_description(Path(filepath), self._description.to_json(self.task))

    def load_own_variables(self, store: Any) -> None:
        super().load_own_variables(store)
        self.has_new_top = False

    def _run_through_graph(self, *args: Any, **kwargs: Any) -> Any:
        outputs = super()._run_through_graph(*args, **kwargs)
        # `clone_model` runs this with a `call_fn`, then gives the constructor only the tensors.
        if "call_fn" in kwargs and isinstance(outputs, keras.KerasTensor):
            outputs._cloned_from = self
        return outputs

    def _description_for(self, clone: "Classifier") -> Description:
        """Returns what is still true of a clone, whose layers and input may be others."""
        known = self._description
        if _layout(clone) != _layout(self):
            known = replace(known, labels=self.labels) if known.multi_label else known
            known = replace(known, builder=None, arguments={})
        same_classes = clone.output_shape[-1] == self.output_shape[-1]
        return known if same_classes else replace(known, labels=None)

    def _describe(self, **changes: Any) -> None:
        self._description = replace(self._description, **changes)

    def _check(self, labels: Labels | None, crop_fraction: float, stretch: bool) -> None:
        classes = self.output_shape[-1]
        if labels is not None and len(labels) not in (classes, max(classes, 2)):
            raise InputError(f"The model has {classes} outputs and {len(labels)} labels.")
        if labels and labels.multi_label and output_activation(self.outputs[0]) == "softmax":
            raise InputError(
                f"The model '{self.name}' ends in a softmax, which gives each image one class, and "
                "its labels are multi-label. End it in a sigmoid. To train on from a run's model, "
                "give it as `weights`."
            )
        if not 0 < crop_fraction <= 1:
            raise InputError(f"`crop_fraction` must be in (0, 1]. Received: {crop_fraction}")
        if stretch and crop_fraction != 1:
            raise InputError("`stretch` takes the whole photo. Drop `crop_fraction`.")
        if isinstance(self.layers[-1], TwoClasses):
            classes = 1
        classes -= any(isinstance(layer, UnknownClass) for layer in self.layers)
        for head in self.layers:
            if isinstance(head, AuxiliaryHead) and head.classes != classes:
                raise InputError(
                    f"The auxiliary head '{head.name}' has {head.classes} classes and the model "
                    f"has {classes}. Give both the same number."
                )


def as_labels(labels: Labels | Sequence[str] | None) -> Labels | None:
    if labels is None or isinstance(labels, Labels):
        return labels
    if isinstance(labels, str):
        raise InputError(f"`labels` must be a list of class names. Received: {labels!r}")
    return Labels.from_names(map(str, labels))


def _log(probabilities: Any) -> Any:
    return ops.log(ops.maximum(probabilities, SMALLEST_PROBABILITY))


def _layout(model: Classifier) -> list[Any]:
    """Returns all that a builder decides, which excludes the precision and what is frozen."""
    free = dict.fromkeys(("dtype", "trainable", TRAINABLE_PARTS))
    return [model.input_shape, *((type(x), x.get_config() | free) for x in model.layers[1:])]

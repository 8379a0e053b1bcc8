"""Opens the classifiers that a command's options name."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras

from nin_keras.errors import InputError
from nin_keras.evaluation import KerasPredictor
from nin_keras.labels import Labels
from nin_keras.models import Classifier, load_classifier
from nin_keras.models.build import build_classifier
from nin_keras.models.classifier import as_labels
from nin_keras.models.restore import stored_network
from nin_keras.resizing import height_and_width
from tflite.runtime import TFLitePredictor
from trainers.inference.labels_file import read_labels
from trainers.inference.paths import check_model_file, is_tflite
from trainers.tasks.networks import architecture


@dataclass(frozen=True)
class Classifiers:
    """Each `model`, as a file or a Keras model, or else `arch` with `weights`."""

    model: Sequence[Any] = ()
    arch: str | None = None
    weights: str | None = None
    image_size: int | str | None = None
    input_range: str | None = None
    labels: Any = None
    from_logits: bool = False
    compare: Any = None
    """A second model, which is opened with the same options."""

    def __post_init__(self) -> None:
        if self.model and (self.arch or self.weights):
            raise InputError(
                "`model` holds its own architecture and weights: drop `arch` and `weights`."
            )
        if not self.model and not (self.arch and self.weights):
            raise InputError(
                "Name a trained model: `model=FILE`, or both `arch` and `weights`, as in "
                "`arch=googlenet` `weights=imagenet`."
            )
        for model in self.model:
            _check_model(model, "model")
        if self.compare is not None:
            _check_model(self.compare, "compare")

    @property
    def given(self) -> list[Any]:
        """Every file or Keras model, the weights and the second model included."""
        return [each for each in (*self.model, self.weights, self.compare) if each is not None]

    def only(self) -> Classifier:
        """The one Keras model."""
        if len(self.model) > 1:
            raise InputError(f"This command takes one `model`, and received {len(self.model)}.")
        model = self.model[0] if self.model else self._built()
        if is_tflite(model):
            raise InputError(f"`model={model}` is already converted. Give the .keras file instead.")
        return self._loaded(model)

    def predictors(self) -> list[KerasPredictor | TFLitePredictor]:
        if not self.model:
            return [KerasPredictor(self.only())]
        if all(map(is_tflite, self.given)) and (self.input_range or self.from_logits):
            raise InputError(
                "`input_range` and `from_logits` are for .keras files: drop them. A .tflite file's "
                "metadata gives its pixel range, and it must give probabilities."
            )
        return list(map(self.predictor, self.model))

    def predictor(self, model: Path | keras.Model) -> KerasPredictor | TFLitePredictor:
        return self._converted(model) if is_tflite(model) else KerasPredictor(self._loaded(model))

    def _labels(self) -> Labels | None:
        return read_labels(self.labels) if isinstance(self.labels, Path) else as_labels(self.labels)

    def _built(self) -> Classifier:
        network, stored = architecture(str(self.arch)), stored_network(str(self.weights))
        layout = stored.layout if stored and stored.arch == self.arch else {}
        shape = (*height_and_width(self.image_size), 3) if self.image_size else None
        return build_classifier(network, weights=self.weights, input_shape=shape, **layout)

    def _loaded(self, model: Path | keras.Model) -> Classifier:
        return load_classifier(
            model,
            input_range=self.input_range,
            labels=self._labels(),
            from_logits=self.from_logits,
            image_size=self.image_size,
        )

    def _converted(self, path: Path) -> TFLitePredictor:
        predictor = TFLitePredictor(path, labels=self._labels())
        rule, size = predictor.resize_rule, self.image_size
        if size and (rule.height, rule.width) != height_and_width(size):
            raise InputError(
                f"{path} takes {rule.width}×{rule.height} images. Drop `image_size={size}`."
            )
        return predictor


def _check_model(model: Any, option: str) -> None:
    if isinstance(model, keras.Model):
        return
    if not isinstance(model, Path):
        raise InputError(f"`{option}` must be a Keras model or a file. Received: {model!r}")
    check_model_file(model, option)
    if model.name.lower().endswith((".caffemodel", ".weights.h5")):
        raise InputError(
            f"`{option}={model}` holds only weights. Give it as `weights`, and name its "
            "network with `arch`."
        )

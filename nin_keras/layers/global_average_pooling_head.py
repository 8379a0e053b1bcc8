from typing import Any

import keras

from nin_keras.errors import InputError
from nin_keras.layers.arguments import auto_config, count
from nin_keras.layers.composite import CLASSIFIER_INITIALIZER, Composite, LayerSet


@keras.saving.register_keras_serializable("nin_keras")
@auto_config
class GlobalAveragePoolingHead(Composite):
    """Gives logits as the means of class maps, which a 1×1 convolution makes.

    Args:
        classes: How many maps to make. With None the input is the maps, and there are no weights.
        relu: Whether the maps pass through ReLU before pooling, as in the paper.
        bias: What the convolution's biases start at. By default 1 under ReLU, since a map that is
            negative everywhere gets no gradient and never recovers.
        **kwargs: `kernel_initializer`, `kernel_regularizer`, and any layer's.

    Example:
        >>> GlobalAveragePoolingHead(classes=10)(keras.Input((8, 8, 192))).shape
        (None, 10)
    """

    def __init__(
        self,
        classes: int | None = None,
        relu: bool = False,
        bias: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"kernel_initializer": CLASSIFIER_INITIALIZER} | kwargs)
        if classes is None and (relu or bias):
            raise InputError("`relu` and `bias` belong to the convolution. Give `classes` too.")
        self.classes = None if classes is None else count("classes", classes)
        self.relu = relu
        self.bias = float(relu) if bias is None else bias

    def wire(self, layers: LayerSet, x: Any) -> Any:
        if self.classes:
            x = layers.Conv2D(
                self.classes,
                1,
                activation="relu" if self.relu else None,
                bias_initializer={"class_name": "Constant", "config": {"value": self.bias}},
                name=f"{self.name}_classifier",
                **self.kernel_options(),
            )(x)
        return layers.GlobalAveragePooling2D(name=f"{self.name}_pool")(x)

from dataclasses import dataclass

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from nin_keras.models.sublayers import weighted_layers


@dataclass
class Kernel:
    values: np.ndarray
    scales: np.ndarray
    output_range: float

    @property
    def zeros(self):
        return np.mean(self.values == 0)

    @property
    def distinct(self):
        return len(np.unique(self.values))


@pytest.fixture(scope="session")
def int8_kernels():
    """The int8 kernels of a TFLite file in their order, as the real interpreter reads them."""

    def read(content):
        interpreter = Interpreter(
            model_content=content,
            experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
        )
        interpreter.allocate_tensors()
        tensors = {tensor["index"]: tensor for tensor in interpreter.get_tensor_details()}
        return [
            Kernel(
                interpreter.get_tensor(operator["inputs"][1]),
                tensors[operator["inputs"][1]]["quantization_parameters"]["scales"],
                255 * tensors[operator["outputs"][0]]["quantization"][0],
            )
            for operator in interpreter._get_ops_details()
            if operator["op_name"] in ("CONV_2D", "FULLY_CONNECTED")
            and tensors[operator["inputs"][1]]["dtype"] == np.int8
        ]

    return read


@pytest.fixture(scope="session")
def as_trained():
    """Builds a model with other normalisation statistics in every channel."""

    def build(builder):
        keras.utils.set_random_seed(0)
        model, random = builder(), np.random.default_rng(0)
        for layer in weighted_layers(model):
            if isinstance(layer, keras.layers.BatchNormalization):
                ranges = [(0.5, 2), (-0.2, 0.5), (-0.3, 0.3), (0.5, 2)]
                layer.set_weights([random.uniform(*ends, layer.gamma.shape) for ends in ranges])
        return model

    return build

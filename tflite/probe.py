"""Reads the inner tensors of a graph as it runs."""

from collections.abc import Sequence

import numpy as np

from tflite.graph import Graph
from tflite.interpreter import Runner


class Probe:
    """Runs a graph and shows the real values of some of its inner tensors."""

    def __init__(self, graph: Graph, tensors: Sequence[int], fp16: bool = False) -> None:
        model, main = graph.model, graph.main
        kept = main.outputs, model.signatureDefs, model.metadata
        # As outputs they survive the run, and XNNPACK still does the work.
        main.outputs = list(dict.fromkeys([*main.outputs, *tensors]))
        model.signatureDefs, model.metadata = [], []
        names = {tensor: graph.tensors[tensor].name for tensor in main.outputs}
        for tensor in names:
            # In FP16, LiteRT finds outputs by name, and a layer's tensors can share one.
            graph.tensors[tensor].name = f"output_{tensor}".encode()
        content = graph.serialize()
        main.outputs, model.signatureDefs, model.metadata = kept
        for tensor, name in names.items():
            graph.tensors[tensor].name = name
        self._runner = Runner(content, fp16=fp16)
        outputs = [output["index"] for output in self._runner.outputs]
        self._positions = list(map(outputs.index, tensors))

    def __call__(self, image: np.ndarray) -> list[np.ndarray]:
        outputs = self._runner(image)
        return [outputs[position] for position in self._positions]

"""Reads, edits and writes the main graph of a TFLite file."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.tools import flatbuffer_utils

Operator = Any
ABSENT = -1
"""In place of an optional input."""

_KINDS = {code: kind for kind, code in vars(schema.BuiltinOperator).items() if kind.isupper()}


class _AlignedBuffer(schema.BufferT):
    """The schema puts weights on 16-byte boundaries, and its generated Python ignores that."""

    def Pack(self, builder: Any) -> int:  # noqa: N802
        if self.data is not None:
            builder.Prep(16, len(self.data))
        return super().Pack(builder)


class _SharedZeros(schema.QuantizationParametersT):
    """Scales for each channel, whose zero points are a list that other tensors use too."""

    def __init__(self, grid: Any, lists: dict[tuple[Any, int], int]) -> None:
        super().__init__(**vars(grid))
        self._lists = lists

    def Pack(self, builder: Any) -> int:  # noqa: N802
        if (key := (builder, len(self.scale))) not in self._lists:
            self._lists[key] = builder.CreateNumpyVector(np.zeros(len(self.scale), np.int64))
        scales = builder.CreateNumpyVector(np.asarray(self.scale, np.float32))
        schema.QuantizationParametersStart(builder)
        schema.QuantizationParametersAddScale(builder, scales)
        schema.QuantizationParametersAddZeroPoint(builder, self._lists[key])
        schema.QuantizationParametersAddQuantizedDimension(builder, self.quantizedDimension)
        return schema.QuantizationParametersEnd(builder)


class Graph:
    """A TFLite file as the schema's mutable objects. Tensors are known by their index."""

    def __init__(self, content: bytes) -> None:
        self.model = flatbuffer_utils.read_model_from_bytearray(content)
        self.main = self.model.subgraphs[0]
        self.tensors = self.main.tensors
        self.operators = self.main.operators

    def serialize(self) -> bytes:
        self.model.buffers = [_AlignedBuffer(data=buffer.data) for buffer in self.model.buffers]
        return bytes(flatbuffer_utils.convert_object_to_bytearray(self.model))

    def kind(self, operator: Operator) -> str:
        """Such as "CONV_2D"."""
        code = self.model.operatorCodes[operator.opcodeIndex]
        return _KINDS[flatbuffer_utils.get_builtin_code_from_operator_code(code)]

    def name(self, tensor: int) -> str:
        return self.tensors[tensor].name.decode()

    def layer(self, tensor: int) -> str:
        """Which layer computes the tensor, as "a/b" for a layer b within a."""
        # A name is "model/a/b/Op", then after ";" whatever was fused into it, constants included.
        name = self.name(tensor).partition(";")[0]
        return "/".join(name.split("/")[1:-1]) or name

    def shape(self, tensor: int) -> list[int]:
        return list(self.tensors[tensor].shape)

    def dtype(self, tensor: int) -> str:
        """Such as "float32"."""
        return flatbuffer_utils.type_to_name(self.tensors[tensor].type).lower()

    def readers(self, tensor: int) -> list[Operator]:
        return [operator for operator in self.operators if tensor in operator.inputs]

    def is_constant(self, tensor: int) -> bool:
        data = self.model.buffers[self.tensors[tensor].buffer].data
        return data is not None and len(data) > 0

    def float_inputs(self, operator: Operator) -> list[int]:
        given = (tensor for tensor in operator.inputs if tensor != ABSENT)
        return [tensor for tensor in given if self.dtype(tensor) == "float32"]

    def values(self, tensor: int) -> np.ndarray:
        """The contents of a constant."""
        data = self.model.buffers[self.tensors[tensor].buffer].data
        return np.frombuffer(data, self.dtype(tensor)).reshape(self.shape(tensor))

    def activations(self) -> list[int]:
        """The tensors that operators compute from the input, in order."""
        reached = dict.fromkeys(self.main.inputs)
        for operator in self.operators:
            if any(tensor in reached for tensor in operator.inputs):
                reached |= dict.fromkeys(operator.outputs)
        return list(reached)[len(self.main.inputs) :]

    def add_buffer(self, data: bytes) -> int:
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(data, np.uint8)))
        return len(self.model.buffers) - 1

    def add_tensor(self, name: str, shape: Sequence[int], dtype: str = "float32") -> int:
        self.tensors.append(schema.TensorT(shape=list(shape), name=name.encode()))
        self.set_dtype(len(self.tensors) - 1, dtype)
        return len(self.tensors) - 1

    def add_constant(self, values: np.ndarray) -> int:
        tensor = self.add_tensor("", values.shape, values.dtype.name)
        self.set_values(tensor, values)
        return tensor

    def set_values(self, tensor: int, values: np.ndarray) -> None:
        self.tensors[tensor].shape = list(values.shape)
        self.tensors[tensor].buffer = self.add_buffer(values.tobytes())

    def set_dtype(self, tensor: int, dtype: str) -> None:
        self.tensors[tensor].type = getattr(schema.TensorType, dtype.upper())

    def set_scale(self, tensor: int, scale: Any, zero_point: int = 0, axis: int = 0) -> None:
        """Says what an integer tensor's values stand for. `scale` is one, or one per channel."""
        scales = np.ravel(scale).astype(np.float32)
        self.tensors[tensor].quantization = schema.QuantizationParametersT(
            scale=scales, zeroPoint=np.full(len(scales), zero_point), quantizedDimension=axis
        )

    def share_zero_points(self) -> None:
        """Stores equal lists of zeros once. They would take 16 bytes for each channel."""
        lists: dict[tuple[Any, int], int] = {}
        for tensor in self.tensors:
            grid = tensor.quantization
            if grid and grid.scale is not None and not np.any(grid.zeroPoint):
                tensor.quantization = _SharedZeros(grid, lists)

    def insert(
        self, before: Operator | None, kind: str, inputs: list[int], output: int, version: int = 1
    ) -> Operator:
        """Adds an operator that has no options, before another or at the end."""
        position = self.operators.index(before) if before else len(self.operators)
        operator = schema.OperatorT(inputs=inputs, outputs=[output])
        operator.opcodeIndex = self._code_index(kind, version)
        self.operators.insert(position, operator)
        return operator

    def require_version(self, operator: Operator, version: int) -> None:
        """A runtime that lacks the version refuses the file, where it might compute nonsense."""
        self._code_index(self.kind(operator), version)

    def _code_index(self, kind: str, version: int) -> int:
        code, codes = getattr(schema.BuiltinOperator, kind), self.model.operatorCodes
        known = list(map(flatbuffer_utils.get_builtin_code_from_operator_code, codes))
        if code not in known:
            # Old runtimes read only the one-byte field, where 127 means "see the other".
            codes.append(
                schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code)
            )
        index = [*known, code].index(code)
        codes[index].version = max(codes[index].version, version)
        return index

    def drop_unused(self) -> None:
        """Removes the tensors and weights that edits have left behind. Tensors are renumbered."""
        lists = [self.main.inputs, self.main.outputs]
        for operator in self.operators:
            lists += [operator.inputs, operator.outputs, operator.intermediates or []]
        used = sorted({tensor for tensors in lists for tensor in tensors} - {ABSENT})
        numbers = {tensor: number for number, tensor in enumerate(used)} | {ABSENT: ABSENT}
        for tensors in lists:
            tensors[:] = [numbers[tensor] for tensor in tensors]
        self.tensors[:] = [self.tensors[tensor] for tensor in used]

        owners = [tensor for graph in self.model.subgraphs for tensor in graph.tensors]
        owners += self.model.metadata or []
        kept = sorted({0, *(owner.buffer for owner in owners)})
        numbers = {buffer: number for number, buffer in enumerate(kept)}
        self.model.buffers = [self.model.buffers[buffer] for buffer in kept]
        for owner in owners:
            owner.buffer = numbers[owner.buffer]

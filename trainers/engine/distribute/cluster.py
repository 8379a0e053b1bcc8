"""The processes of one run, and the messages between them."""

import itertools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from nin_keras.errors import InputError
from trainers.engine.devices import local_devices
from trainers.engine.distribute.parameter_servers import ParameterServers
from trainers.engine.settings import differences

T = TypeVar("T")

# Far from the keys that tf.distribute counts up from 1.
_FIRST_KEY = 2**30


@dataclass(eq=False)
class Cluster:
    """Worker 0 is the chief. Every worker must call the same methods in the same order.

    With `servers`, the chief is the only one that runs this code, so its size is 1.
    """

    strategy: tf.distribute.Strategy
    index: int = 0
    size: int = 1
    servers: ParameterServers | None = None

    def __post_init__(self) -> None:
        self._keys = itertools.count(_FIRST_KEY)

    @property
    def is_chief(self) -> bool:
        return self.index == 0

    @property
    def replicas(self) -> int:
        return self.strategy.num_replicas_in_sync

    def devices(self) -> list[str]:
        """The name of the device under each replica of every worker."""
        if self.servers:
            return self.servers.devices
        of_each = self.gather_json(local_devices(self.replicas // self.size))
        return list(itertools.chain(*of_each))

    def sum(self, values: np.ndarray) -> np.ndarray:
        """The sum of every worker's float64 or int64 `values`."""
        if self.size == 1 or values.size == 0:
            return values
        with tf.device("CPU:0"):
            return tf.raw_ops.CollectiveReduceV2(
                input=values,
                group_size=self.size,
                group_key=_FIRST_KEY,
                instance_key=next(self._keys),
                ordering_token=[],
                merge_op="Add",
                final_op="Id",
            ).numpy()

    def gather(self, message: bytes) -> list[bytes]:
        """Every worker's message, in order. Each fills its own stretch of one sum."""
        lengths = self.sum(np.eye(1, self.size, self.index, np.int64)[0] * len(message))
        starts = np.cumsum(lengths) - lengths
        buffer = np.zeros(-(-lengths.sum() // 8) * 8, np.uint8)
        buffer[starts[self.index] :][: len(message)] = np.frombuffer(message, np.uint8)
        buffer = self.sum(buffer.view(np.int64)).view(np.uint8)
        return [buffer[start:][:n].tobytes() for start, n in zip(starts, lengths, strict=True)]

    def gather_json(self, value: Any) -> list[Any]:
        return [json.loads(message) for message in self.gather(json.dumps(value).encode())]

    def on_all(self, work: Callable[[], T]) -> T:
        """Does `work`. A user's mistake on one worker is raised on all, so that none waits."""
        try:
            result = work()
        except (InputError, OSError) as mistake:
            self.gather_json(str(mistake))
            raise
        for index, message in enumerate(self.gather_json(None)):
            if message is not None:
                raise InputError(f"Worker {index} stopped: {message}")
        return result

    def on_chief(self, work: Callable[[], Any]) -> Any:
        """The chief does `work` while the others wait. All get its result, by way of JSON."""
        return self.gather_json(self.on_all(work if self.is_chief else lambda: None))[0]

    def require_agreement(self, settings: Mapping[str, Any]) -> None:
        chief, *others = self.gather_json(settings)
        for index, other in enumerate(others, 1):
            if different := differences(chief, other):
                raise InputError(
                    f"Worker {index} disagrees with the chief (chief → worker):\n{different}\n"
                    "Start every worker with the same flags, data and number of GPUs. Where their "
                    "hardware differs, name a `precision`."
                )

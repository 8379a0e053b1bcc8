import numpy as np
import pytest
import tensorflow as tf

from trainers.engine.distribute.cluster import Cluster
from trainers.engine.loop import Loop
from trainers.engine.schedule import Schedule
from trainers.engine.task import Task
from trainers.options.recipe import Recipe


class Regression(Task):
    """Least squares, whose gradient NumPy can state. The bias learns at twice the rate."""

    def __init__(self, batch_size=8, gain=1.0):
        random = np.random.default_rng(0)
        self.inputs = random.normal(size=(40, batch_size, 3)).astype("float32")
        self.wanted = random.normal(size=(40, batch_size, 2)).astype("float32")
        self.start = [random.normal(size=shape).astype("float32") for shape in [(3, 2), (2,)]]
        self.variables = [tf.Variable(value) for value in self.start]
        self.trainable = list(zip(self.variables, [1.0, 2.0], strict=True))
        self.gain = gain
        self.updates = []

    def batches(self, start, shard, shards):
        return tf.data.Dataset.from_tensor_slices((self.inputs[start:], self.wanted[start:]))

    def compute_loss(self, batch):
        kernel, bias = self.variables
        return {"loss": self.gain * tf.reduce_mean((batch[0] @ kernel + bias - batch[1]) ** 2)}

    def validate(self):
        return {"loss": float(self.compute_loss((self.inputs[-1], self.wanted[-1]))["loss"])}

    def after_update(self, step):
        self.updates.append(step)

    def gradients(self, weights, step):
        error = self.inputs[step] @ weights[0] + weights[1] - self.wanted[step]
        return [2 * self.inputs[step].T @ error / error.size, 2 * error.sum(0) / error.size]

    def weights(self):
        return [variable.numpy() for variable in self.variables]


@pytest.fixture
def regression():
    return Regression


@pytest.fixture
def fit(tmp_path):
    """Trains a task for 12 steps, in epochs of 4, and returns the progress."""

    def run(task, folder="run", scale_loss=False, **changes):
        settings = {"max_steps": 12, "learning_rate": 0.05, "schedule": "constant"} | changes
        schedule = Schedule(Recipe(arch="none", batch_size=8, **settings), images=32)
        cluster = Cluster(tf.distribute.get_strategy())
        return Loop(task, schedule, cluster, tmp_path / folder, scale_loss=scale_loss).run()

    return run

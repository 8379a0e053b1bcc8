"""The loop's updates against NumPy versions of their formulas."""

import numpy as np
import pytest
import tensorflow as tf

from nin_keras.errors import InputError
from trainers.engine.muon import orthogonalized
from trainers.engine.optimizer import Optimizer
from trainers.options.recipe import Recipe

RATE, STEPS = 0.05, 12


def by_formula(task, optimizer="sgd", weight_decay=0.0, clip_norm=0.0, average_decay=0.0):
    weights = [value.astype("float64") for value in task.start]
    first, second, average = ([np.zeros_like(w) for w in weights] for _ in range(3))
    for step in range(STEPS):
        gradients = task.gradients(weights, step)
        norm = np.sqrt(sum((gradient**2).sum() for gradient in gradients))
        if clip_norm:
            assert step or norm > clip_norm, "the test must reach the limit"
            gradients = [gradient * min(1, clip_norm / norm) for gradient in gradients]
        for i, (rate, decay) in enumerate([(RATE, weight_decay), (2 * RATE, 0)]):
            if optimizer == "adamw":
                first[i] = 0.9 * first[i] + 0.1 * gradients[i]
                second[i] = 0.999 * second[i] + 0.001 * gradients[i] ** 2
                spread = np.sqrt(second[i] / (1 - 0.999 ** (step + 1)))
                direction = first[i] / (1 - 0.9 ** (step + 1)) / spread + decay * weights[i]
            else:
                gradient = gradients[i] + decay * weights[i]
                first[i] = 0.9 * first[i] + gradient
                direction = gradient + 0.9 * first[i] if optimizer == "nesterov" else first[i]
            weights[i] = weights[i] - rate * direction
            kept = min(average_decay, step / (step + 10))
            average[i] = kept * average[i] + (1 - kept) * weights[i]
    return average


def assert_close(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=2e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"weight_decay": 0.1},
        {"optimizer": "nesterov", "clip_norm": 0.5},
        {"optimizer": "adamw", "weight_decay": 0.1},
        {"average_decay": 0.4},
    ],
    ids=str,
)
def test_updates_follow_the_formula(fit, regression, settings):
    task = regression()
    fit(task, **settings)
    assert_close(task.weights(), by_formula(task, **settings))
    assert task.updates == list(range(STEPS))


def muon_by_svd(update):
    matrix = update.reshape(-1, update.shape[-1])
    left, values, right = np.linalg.svd(matrix / np.linalg.norm(matrix), full_matrices=False)
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return (left * values @ right).reshape(update.shape) * 0.2 * max(matrix.shape) ** 0.5


def updated(start, gradients, optimizer):
    recipe = Recipe(
        arch="own", batch_size=1, learning_rate=RATE, optimizer=optimizer, weight_decay=0.1
    )
    weight = tf.Variable(start, dtype=tf.float32)
    apply = tf.function(Optimizer([(weight, 1.0)], recipe).apply, autograph=False)
    for gradient in gradients:
        apply([tf.constant(gradient, tf.float32)], tf.constant(RATE))
    return weight.numpy()


@pytest.mark.parametrize("shape", [(3, 3, 8, 16), (3, 3, 3, 64), (1, 1, 32, 32), (5, 1, 4, 6)])
@pytest.mark.parametrize(("rank", "scale"), [(64, 1.0), (64, 1e-8), (2, 1e3)])
def test_muon_follows_the_formula(shape, rank, scale):
    rng = np.random.default_rng(0)
    start = expected = rng.normal(size=shape)
    gradients = scale * rng.normal(size=(3, *shape[:-1], rank)) @ rng.normal(size=(rank, shape[-1]))
    velocity = 0
    for gradient in gradients:
        velocity = 0.9 * velocity + gradient
        expected = expected - RATE * (muon_by_svd(gradient + 0.9 * velocity) + 0.1 * expected)
    np.testing.assert_allclose(updated(start, gradients, "muon"), expected, atol=2e-4)


@pytest.mark.parametrize("rank", [1, 4])
def test_muon_is_stable_with_the_ten_bit_products_of_a_gpu(rank, monkeypatch):
    def in_tf32(x):
        return ((np.float32(x).view("uint32") + 2**12) & 0xFFFFE000).view("float32")

    def product(a, b, transpose_a=False):
        return tf.constant((in_tf32(a).T if transpose_a else in_tf32(a)) @ in_tf32(b))

    monkeypatch.setattr(tf, "matmul", product)
    monkeypatch.setattr(tf.Tensor, "__matmul__", product)
    rng = np.random.default_rng(0)
    update = rng.normal(size=(3, 3, 3, rank)) @ rng.normal(size=(rank, 8))
    found = orthogonalized(tf.constant(update, tf.float32)).numpy().reshape(27, 8)
    assert np.linalg.norm(found, 2) / (0.2 * 27**0.5) < 1.25


def test_muon_that_diverges_is_told_to_lower_only_the_rate(fit, regression):
    with pytest.raises(InputError, match=r"such as `learning_rate=1e\+29`"):
        fit(regression(), optimizer="muon", learning_rate=1e30)


def test_muon_only_decays_a_kernel_with_no_gradient():
    start = np.ones((3, 3, 2, 4))
    np.testing.assert_allclose(updated(start, [0 * start], "muon"), 1 - RATE * 0.1, rtol=1e-6)


@pytest.mark.parametrize("shape", [(8,), (8, 4), (1, 8, 4), (3, 3, 8, 1)])
def test_muon_leaves_all_but_convolutions_to_adamw(shape):
    start, *gradients = np.random.default_rng(0).normal(size=(4, *shape))
    found, expected = (updated(start, gradients, name) for name in ("muon", "adamw"))
    np.testing.assert_array_equal(found, expected)


def test_accumulation_clips_the_whole_batch_once(fit, regression):
    task = regression()
    fit(task, accumulate=4, clip_norm=0.5)
    assert_close(task.weights(), by_formula(task, clip_norm=0.5))


def test_loss_scaling_leaves_the_update_alone(fit, regression):
    task = regression()
    fit(task, scale_loss=True, clip_norm=0.5)
    assert_close(task.weights(), by_formula(task, clip_norm=0.5))


def test_an_overflow_skips_the_update_and_lowers_the_scale(fit, regression):
    # 8 × the scale passes float16's 65,504 until the scale has halved three times.
    task = regression()
    scaled = task.compute_loss

    def through_float16(batch):
        return {"loss": tf.cast(tf.cast(scaled(batch)["loss"], tf.float16) * 8, tf.float32)}

    task.compute_loss = through_float16
    fit(task, "short", scale_loss=True, max_steps=3)
    assert_close(task.weights(), task.start)
    fit(task, "long", scale_loss=True, max_steps=4, learning_rate=0.005)
    assert np.isfinite(task.weights()[0]).all()
    assert not np.allclose(task.weights()[0], task.start[0])


def test_a_non_finite_loss_stops_the_run_and_is_not_saved(fit, regression, tmp_path):
    with pytest.raises(InputError, match=r"diverged at step \d.*`learning_rate=1e\+11"):
        fit(regression(), learning_rate=1e12)
    assert not list(tmp_path.rglob("*.npz"))


def test_each_epoch_is_recorded_and_logged_for_tensorboard(fit, regression, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    progress = fit(regression(), max_steps=10)
    assert [(row["epoch"], row["step"]) for row in progress.history] == [(1, 4), (2, 8), (3, 10)]
    events = EventAccumulator(str(tmp_path / "run/logs")).Reload()
    assert [event.step for event in events.Tensors("epoch/val_loss")] == [4, 8, 10]

"""The loop's updates against NumPy versions of their formulas."""

import numpy as np
import pytest
import tensorflow as tf

from nin_keras.errors import InputError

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

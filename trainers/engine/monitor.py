"""Shows a run as it goes: a progress bar, a line for each epoch, and TensorBoard."""

from pathlib import Path
from typing import Any

import tensorflow as tf

from nin_keras.logs import get_logger
from nin_keras.progress import progress
from trainers.engine.schedule import Schedule

log = get_logger(__name__)

STEPS_BETWEEN_SUMMARIES = 100
STARVED_SHARE = 0.25
STARVED_SECONDS = 10


class Monitor:
    def __init__(self, schedule: Schedule, start: int, logs: Path | None) -> None:
        self._schedule = schedule
        self._writer = (
            tf.summary.create_file_writer(str(logs)) if logs else tf.summary.create_noop_writer()
        )
        batch_size = schedule.recipe.batch_size
        self._bar = progress(
            None,
            "Training",
            total=schedule.steps * batch_size,
            initial=start * batch_size,
            bar_format="{l_bar}{bar}| {rate_noinv_fmt}, {remaining} left{postfix}",
        )
        self._seconds = self._waiting = 0.0
        self._warned_of_input = False

    def step(self, step: int, loss: float, seconds: float, waiting: float) -> None:
        self._bar.set_description(self._epoch(self._schedule.epoch_of(step)), refresh=False)
        self._bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
        self._bar.update(self._schedule.recipe.batch_size)
        if step % STEPS_BETWEEN_SUMMARIES == 0:
            rate = self._schedule.rate(step)
            self._summarize("step", step, {"loss": loss, "learning_rate": rate})
        self._seconds += seconds
        self._waiting += waiting
        starved = self._waiting > max(STARVED_SECONDS, STARVED_SHARE * self._seconds)
        if starved and not self._warned_of_input:
            self._warned_of_input = True
            log.warning(
                "Training waits for images %.0f%% of the time. Try more cores or a faster disk.",
                100 * self._waiting / self._seconds,
            )

    def epoch(self, row: dict[str, Any], score: str) -> None:
        self._summarize("epoch", row["step"], row)
        self._writer.flush()
        shown = [name for name in row if name.removeprefix("val_") in ("loss", score)]
        metrics = "  ".join(f"{name} {row[name]:.4f}" for name in shown)
        log.info(f"{self._epoch(row['epoch'])}  {metrics}  {row['images_per_second']:.0f} images/s")

    def close(self) -> None:
        self._bar.close()
        self._writer.close()

    def _epoch(self, epoch: int) -> str:
        return f"Epoch {epoch}/{self._schedule.epochs}"

    def _summarize(self, group: str, step: int, values: dict[str, Any]) -> None:
        with self._writer.as_default(step):
            for name, value in values.items():
                if name not in ("epoch", "step"):
                    tf.summary.scalar(f"{group}/{name}", value)

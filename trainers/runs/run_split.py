"""Settles a run's split, which follows an earlier one after a warm start or a change of data."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from nin_keras.data.dataset import Dataset, pixel_hashes
from nin_keras.data.wording import lines, some
from nin_keras.errors import InputError
from nin_keras.logs import get_logger
from trainers.options.run import RunOptions
from trainers.runs.folder import SPLIT
from trainers.runs.leakage import leakage
from trainers.runs.lineage import Origin
from trainers.runs.plan import data_setting
from trainers.runs.split_record import SplitRecord, other_splits, resplit

log = get_logger(__name__)


class RunSplit:
    """The split of one run. Only the chief uses it, since it reads runs' folders.

    Args:
        loaded: The data as its source divides it.
        earlier: The run.json of the run that goes on, if one does.
    """

    def __init__(
        self, options: RunOptions, loaded: Dataset, earlier: Mapping[str, Any] | None
    ) -> None:
        self._options = options
        self._loaded = loaded
        self._setting = earlier["settings"]["data"] if earlier else None

    @cached_property
    def held_out(self) -> list[int] | None:
        """As `SplitRecord.held_out`. A run that goes on follows its own record, if it has one."""
        if self._setting == data_setting(self._loaded):
            return None
        if self._own:
            return self._own.held_out(self._loaded, splits_new_photos=False)
        if self._parent and (kept := self._parent.held_out(self._loaded, splits_new_photos=True)):
            log.info("Each photo that the earlier run had stays in the split that it was in.")
            return kept
        return None

    def require_same_data(self) -> None:
        if not self._has_changed or self._options.accept_changed_data:
            return
        raise InputError(
            f"The data has changed since the run in {self._options.folder} began:"
            f"{lines(list(self._changes()))}\n"
            "Put it back as it was, or add `accept_changed_data` to go on with it as it is. The "
            "run then keeps its weights, and warns if its validation score may be too high.\n"
            "If you changed nothing, this release reads the data differently from the one that "
            "began the run, and its changelog says how to get the old reading where there is one. "
            "The run's files are untouched.\n"
            "To start again, use another `output_dir`, or `overwrite`."
        )

    def has_other_classes(self) -> bool:
        """Returns whether the run is known to have had other classes before."""
        then = self._before.classes.tolist() if self._has_changed else []
        return bool(then) and then != SplitRecord.of(self._dataset).classes.tolist()

    def record(self) -> SplitRecord:
        """Returns the record to store, and warns of all that makes the validation doubtful."""
        dataset, before = self._dataset, self._own or self._parent
        if self._has_changed:
            before, changes = self._before, lines(list(self._changes()))
            log.warning(f"The run went on after its data had changed:{changes}")
        elif self._setting not in (None, data_setting(dataset)):
            log.info("The run had parted the copies of some photos. They now stay in one split.")
        record = SplitRecord.of(dataset, before)
        remedy = "For a fair figure, score photos that it has not seen."
        who = "the model that this run goes on from"
        for warning in leakage(record.inherited, record.is_complete, dataset, who, remedy):
            log.warning("%s", warning)
        usual, now = (d.validation.truth.classes_shown()[:, 1] for d in (self._loaded, dataset))
        if unscored := [dataset.labels.names[index] for index in np.setdiff1d(usual, now)]:
            log.warning(
                "Classes whose photos have all been trained on have no validation images, and "
                f"cannot be scored: {some(unscored)}."
            )
        return record

    @cached_property
    def _dataset(self) -> Dataset:
        return resplit(self._loaded, self.held_out)

    @property
    def _has_changed(self) -> bool:
        return self._setting not in (None, data_setting(self._dataset)) and not self._as_begun

    @cached_property
    def _as_begun(self) -> Dataset | None:
        """The data as the run divided it, if at most the handling of its copies has changed."""
        if self._setting == data_setting(self._loaded):
            return self._loaded
        options = self._options
        splits = other_splits(self._loaded, self._stored, options.validation_fraction, options.seed)
        return next((each for each in splits if data_setting(each) == self._setting), None)

    @cached_property
    def _parent(self) -> SplitRecord | None:
        """The record of the run that the starting weights come from."""
        origin = Origin.of(self._options.model) or Origin.of(self._options.weights)
        return origin.record(self._loaded) if origin else None

    @cached_property
    def _stored(self) -> SplitRecord | None:
        return SplitRecord.read(self._options.folder / SPLIT)

    @cached_property
    def _own(self) -> SplitRecord | None:
        """The record of the run that goes on, if one does and its photos are known."""
        if not self._setting:
            return None
        if self._stored or not self._as_begun:
            return self._stored
        return SplitRecord.of(self._as_begun, self._parent)

    @cached_property
    def _before(self) -> SplitRecord:
        """What is known of the run before its data changed."""
        if self._own:
            return self._own
        labels = self._options.folder / "labels.txt"
        classes = labels.read_text("utf-8", "replace").split("\n")[:-1] if labels.exists() else []
        unknown = SplitRecord.unknown(classes)
        return replace(unknown, inherited=self._parent.trained) if self._parent else unknown

    def _changes(self) -> Iterator[str]:
        yield f"training + validation: {self._setting} → {data_setting(self._dataset)}"
        then, now = self._before, SplitRecord.of(self._dataset)
        if len(then.classes):
            for what, more, fewer in (("gone", then, now), ("new", now, then)):
                if names := np.setdiff1d(more.classes, fewer.classes).tolist():
                    yield f"classes that are {what}: {some(names)}"
        if not self._own:
            yield "The run has no record of its photos."
            return
        present = np.concatenate([now.train, now.validation])
        gone = [len(np.setdiff1d(hashes, present)) for hashes in (then.train, then.validation)]
        if any(gone):
            yield f"photos that are gone, edited or left out: {gone[0]:,} + {gone[1]:,}"
        known = np.concatenate([then.train, then.validation])
        new = [
            split.name(index)
            for split in (self._dataset.train, self._dataset.validation)
            for index in np.flatnonzero(~np.isin(pixel_hashes(split), known)).tolist()
        ]
        if new:
            yield f"photos that are new or edited: {some(new)}"
        elif not any(gone):
            yield (
                "The pictures are the same. Their labels, names, metadata or copies differ, or "
                "the split or `validation_fraction` does."
            )

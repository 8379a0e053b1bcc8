"""Keeps a run's validation honest: after a warm start, and when its data changes."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from nin_keras.data.dataset import pixel_hashes
from nin_keras.data.wording import lines, some
from nin_keras.errors import InputError
from nin_keras.logs import get_logger
from trainers.runs.folder import SPLIT, RunFolder
from trainers.runs.leakage import leakage
from trainers.runs.lineage import Origin
from trainers.runs.older_runs import rebuilt_dataset, with_copies_parted
from trainers.runs.options import RunOptions
from trainers.runs.plan import data_setting
from trainers.runs.split_record import AnyDataset, SplitRecord, photo_splits, resplit

log = get_logger(__name__)


class RunSplit:
    """Only the chief uses it, since it reads runs' folders.

    Args:
        loaded: The data as its source divides it. The methods take the data as the run divides it.
        earlier: The run.json of the run that goes on, if one does.
    """

    def __init__(
        self,
        options: RunOptions,
        folder: RunFolder,
        loaded: AnyDataset,
        earlier: Mapping[str, Any] | None,
    ) -> None:
        self._options = options
        self._folder = folder
        self._loaded = loaded
        self._settings = earlier["settings"] if earlier else {}
        self._setting = self._settings.get("data")

    def held_out(self) -> list[int] | None:
        """As `SplitRecord.held_out`. A run that goes on follows its own record, if it has one."""
        if self._setting == data_setting(self._loaded):
            return None
        if self._setting and self._own:
            return self._own.held_out(self._loaded, splits_new_photos=False)
        record = self._parent
        held_out = record.held_out(self._loaded, splits_new_photos=True) if record else None
        if held_out:
            log.info("Each photo that the earlier run had stays in the split that it was in.")
        return held_out

    def require_same_data(self, dataset: AnyDataset) -> None:
        if not self._has_changed(dataset) or self._options.accept_changed_data:
            return
        is_misread = self._own and not self._stored
        raise InputError(
            f"The data has changed since the run in {self._options.folder} began:"
            f"{lines(list(self._changes(dataset)))}\n"
            f"{'Add' if is_misread else 'Put it back as it was, or add'} `accept_changed_data` to "
            f"go on with it as it is. {self._outcome(dataset)}\n"
            "To start again, use another `output_dir`, or `overwrite`."
        )

    def has_other_classes(self, dataset: AnyDataset) -> bool:
        """As far as is known: earlier releases stored the classes only when they finished."""
        if not self._has_changed(dataset) or self._options.command == "compress":
            return False
        then = self._before.classes.tolist()
        return bool(then) and then != SplitRecord.of(dataset).classes.tolist()

    def record(self, dataset: AnyDataset) -> SplitRecord:
        """The record to train by. It warns of whatever makes the validation score doubtful."""
        if self._has_changed(dataset):
            changes = lines(list(self._changes(dataset)))
            log.warning(f"The run went on after its data had changed:{changes}")
            earlier: SplitRecord | None = self._before
        elif self._setting not in (None, data_setting(dataset)):
            log.info("The run had parted the copies of some photos. They now stay in one split.")
            earlier = self._before
        else:
            earlier = (self._stored if self._setting else None) or self._parent
        record = SplitRecord.of(dataset, earlier)
        remedy = "For a fair figure, score photos that it has not seen."
        who = "the model that this run goes on from"
        for warning in leakage(record.inherited, record.is_complete, dataset, who, remedy):
            log.warning("%s", warning)
        before, now = (photo_splits(each)[1].targets for each in (self._loaded, dataset))
        if unscored := [dataset.labels.names[target] for target in np.setdiff1d(before, now)]:
            log.warning(
                "Classes whose photos have all been trained on have no validation images, and "
                f"cannot be scored: {some(unscored)}."
            )
        return record

    def _has_changed(self, dataset: AnyDataset) -> bool:
        return self._setting not in (None, data_setting(dataset)) and not self._parted_copies

    @cached_property
    def _parted_copies(self) -> bool:
        """Whether the data is the same, and an earlier release began the run with copies parted."""
        options = self._options
        then = with_copies_parted(self._loaded, options.validation_fraction, options.seed)
        if data_setting(then) == self._setting:
            return True
        kept = self._stored.held_out(then, splits_new_photos=False) if self._stored else None
        return data_setting(resplit(then, kept)) == self._setting

    @cached_property
    def _parent(self) -> SplitRecord | None:
        """The record of the run that the starting weights come from."""
        options = self._options
        origin = Origin.of(options.model) or Origin.of(options.weights)
        return origin.record(options.data, self._loaded) if origin else None

    @cached_property
    def _stored(self) -> SplitRecord | None:
        return SplitRecord.read(self._folder.path / SPLIT)

    @cached_property
    def _own(self) -> SplitRecord | None:
        if self._stored:
            return self._stored
        options = self._options
        then = rebuilt_dataset(self._settings, [options.data], options.validation_fraction)
        return SplitRecord.of(then, self._parent) if then else None

    @cached_property
    def _before(self) -> SplitRecord:
        """What is known of the run before its data changed."""
        if self._own:
            return self._own
        labels = self._folder.path / "labels.txt"
        classes = labels.read_text("utf-8", "replace").split("\n")[:-1] if labels.exists() else []
        unknown = SplitRecord.unknown(classes)
        return replace(unknown, inherited=self._parent.trained) if self._parent else unknown

    def _changes(self, dataset: AnyDataset) -> Iterator[str]:
        yield f"training + validation: {self._setting} → {data_setting(dataset)}"
        then, now = self._before, SplitRecord.of(dataset)
        if len(then.classes):
            for what, more, fewer in (("gone", then, now), ("new", now, then)):
                if names := np.setdiff1d(more.classes, fewer.classes).tolist():
                    yield f"classes that are {what}: {some(names)}"
        if not self._own:
            yield (
                "The run has no record of its photos. If you changed nothing, the release that "
                "began it misread this data, and this one reads it differently."
            )
            return
        present = np.concatenate([now.train, now.validation])
        gone = [len(np.setdiff1d(hashes, present)) for hashes in (then.train, then.validation)]
        if any(gone):
            yield f"photos that are gone, edited or left out: {gone[0]:,} + {gone[1]:,}"
        known = np.concatenate([then.train, then.validation])
        new = [
            split.name(index)
            for split in photo_splits(dataset)
            for index in np.flatnonzero(~np.isin(pixel_hashes(split), known)).tolist()
        ]
        if new:
            yield f"photos that are new or edited: {some(new)}"
        if not self._stored:
            yield "The files are the same: the release that began the run misread them."
        elif not (new or any(gone)):
            yield (
                "The pictures are the same. Their labels, names, metadata or copies differ, or "
                "the split or `validation_fraction` does."
            )

    def _outcome(self, dataset: AnyDataset) -> str:
        if self.has_other_classes(dataset):
            work = "The run then starts its schedule again, but keeps its weights"
        else:
            work = "The run then keeps its work"
        if not self._own:
            return f"{work}. Its validation score may be too high."
        held_out = pixel_hashes(photo_splits(dataset)[1])
        if np.isin(held_out, self._own.trained).any():
            return f"{work}. It will be scored on some photos that it has trained on."
        return f"{work}." if dataset.has_own_splits else f"{work} and its split."

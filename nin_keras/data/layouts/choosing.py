"""Reads every layout that a source has, and keeps the one reading that they allow."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from nin_keras.data.layouts.agreement import difference_between
from nin_keras.data.layouts.annotations import DETECTOR, Certainty, Labelling, RivalTableError
from nin_keras.data.layouts.boxes.unconfirmed import set_aside_unconfirmed
from nin_keras.data.layouts.classes import folders
from nin_keras.data.layouts.headings import heading
from nin_keras.data.layouts.pairing import pair
from nin_keras.data.layouts.photo_finder import in_walk_order
from nin_keras.data.layouts.source import Source
from nin_keras.data.layouts.table import LAYOUTS, Layout
from nin_keras.data.wording import LeftOut, lines, some
from nin_keras.errors import InputError
from nin_keras.own_files import is_own_table

BOX_LAYOUTS = (
    "The data is a folder or an archive with photos and their boxes, as YOLO, Pascal VOC, COCO or "
    "CSV files, or as labelme, CVAT, Label Studio, Create ML or Edge Impulse export them. It may "
    "also be the one file that has all the labels."
)
WITH_COLUMNS = ("csv", "parquet", "label_studio")


def read_labels(source: Source) -> Labelling:
    """Returns the source's labels, paired with their photos.

    Raises:
        InputError: It has none, or it has two sets that differ.
    """
    unconfirmed = set_aside_unconfirmed(source)
    tried = list(_readings(source))
    readings = _best_first(tried)
    best = readings[0] if readings else None
    errors = [found.error for found in tried if found.error]
    failures = [failure for found in tried for failure in found.failures]
    is_settled = source.wants_boxes or source.reading.format or (best and best.name != "folders")
    if not is_settled and best and best.certainty == Certainty.STATED:
        errors += [each.error for each in failures if isinstance(each.error, RivalTableError)]
    elif not is_settled:
        # Folders that may be no classes do not stand in for boxes, or for an unreadable file.
        if not source.reading.multi_label and holds_boxes(source):
            errors = [InputError(f"{source.named or source.root} holds boxes. {DETECTOR}")]
        errors += [each.error for each in failures if each.file.is_file() and not each.is_stray]
    if not best:
        raise errors[0] if errors else _nothing_read(source, tried)
    if errors:
        raise InputError(f"{errors[0]}{_way_round(best)}")
    for other in readings[1:]:
        _join(best, other)
    splits = {photo: split for found in tried for photo, split in found.splits.items()}
    # One list alone, as Kaggle's test.csv, may name other photos with the same numbers.
    for each in best.annotations if len({role for role, _ in splits.values()}) > 1 else ():
        if each.photo in splits and not each.role:
            each.role, table = splits[each.photo]
            best.used.add(table)
    _note_failures(best, tried)
    best.unused += unconfirmed.unused
    best.repaired |= unconfirmed.repaired
    if source.reading.label_column and not any(found.name in WITH_COLUMNS for found in readings):
        raise InputError(f"{source.root} holds no table of labels. Drop `label_column`.")
    return best


def _best_first(tried: list[Labelling]) -> list[Labelling]:
    """Returns those with labels: the surest, then the fullest, then one that has splits."""

    def rank(found: Labelling) -> tuple[int, ...]:
        has_splits = any(each.role not in (None, "train") for each in found.annotations)
        return found.certainty, len(found.annotations), has_splits

    readings = [found for found in tried if _has_labels(found)]
    if readings and readings[0].source.wants_boxes:  # empty files are no rival
        readings = [found for found in readings if found.has_boxes] or readings
    return sorted(readings, key=rank, reverse=True)


def _way_round(best: Labelling) -> str:
    if best.name == "folders" and len({each.classes for each in best.annotations}) < 2:
        return ""
    return f" To use only the {best.title}, set `format={best.name}`."


def _note_failures(best: Labelling, tried: list[Labelling]) -> None:
    """Names the files that could not be read, and refuses to lose a split with one of them."""
    roles = {each.role or "train" for each in best.annotations}
    for found in tried:
        for failure in found.failures:
            file, role, error = failure
            is_needed = found is best or not failure.is_stray
            if role and role not in roles and not best.packed and is_needed:
                raise error if found is best else InputError(f"{error}{_way_round(best)}")
            if file.is_dir() or file in best.used:
                continue
            if failure.is_stray:
                best.notes.append(f"Not used: {error}")
            else:
                best.leave_out(file, error)


def holds_boxes(source: Source) -> bool:
    """Returns whether any layout gives the source boxes, or fails in trying."""
    return any(
        found.has_boxes
        or (found.error and found.name in ("coco", "yolo"))
        or "box_format" in str(found.error)
        for found in _readings(replace(source, wants_boxes=True), pairs=False)
    )


def has_class_folders(source: Source) -> bool:
    found = Labelling(source)
    with suppress(InputError):
        if files := folders.recognise(source, []):
            folders.read(files, found)
            return bool(found.annotations) and found.certainty == Certainty.STATED
    return False


def _chosen(source: Source, layouts: list[Layout]) -> set[str]:
    """Returns the names of the layouts to read."""
    names = {heading(layout.name): layout.name for layout in layouts}
    if not source.reading.format:
        return set(names.values())
    asked = [heading(name) for name in source.reading.format.split(",")]
    if not all(name and name in names for name in asked):
        hint = "" if source.wants_boxes or source.reading.multi_label else f" {DETECTOR}"
        raise InputError(f"Set `format` to one of {', '.join(filter(None, names.values()))}.{hint}")
    return {names[name] for name in asked}


def _readings(source: Source, pairs: bool = True) -> Iterator[Labelling]:
    """Yields what each layout of the source says, or why it cannot be read."""
    unwanted = "classes" if source.wants_boxes else "" if source.reading.multi_label else "boxes"
    layouts = [layout for layout in LAYOUTS if layout.holds != unwanted]
    left, chosen = source.files, _chosen(source, layouts)
    for layout in layouts:
        files = layout.reader.recognise(source, left)
        taken = set(files)
        left = [file for file in left if file not in taken]
        if not (files and layout.name in chosen):
            continue
        found = Labelling(source, layout.name, layout.title)
        try:
            layout.reader.read(files, found)
            if pairs and _has_labels(found):
                pair(found)
        except InputError as error:
            found = Labelling(source, layout.name, layout.title, error=error)
        yield found


def _has_labels(found: Labelling) -> bool:
    if found.source.wants_boxes:
        return found.has_boxes or (bool(found.annotations) and not found.has_classes)
    has_objects = found.has_boxes and found.source.reading.multi_label
    return bool(found.packed or found.has_classes or has_objects)


def _nothing_read(source: Source, tried: list[Labelling]) -> InputError:
    place, walker = source.named or source.root, source.walker
    failures = [failure for found in tried for failure in found.failures]
    causes = [each for found in tried for each in found.unusable + found.unused]
    if failures and not any(found.unusable for found in tried):
        # A file says more than a folder, and training's more than another.
        return min(failures, key=lambda each: (each.file.is_dir(), each.role is None)).error
    if source.wants_boxes and any(found.has_classes for found in tried):
        return InputError(f"{place} holds classes, and no boxes. Use `python -m trainers.train`.")
    whose = "a detector's" if source.wants_boxes else "a model's"
    for file in filter(is_own_table, walker.kept):
        causes.append(LeftOut(str(file), f"it holds {whose} predictions: give it as `data`"))
    is_described = any(source.wants_boxes or found.unusable for found in tried)
    if is_described and not source.photos:
        what = "has annotations but no photos. Put both in one folder, and give that."
    elif source.wants_boxes:
        what = f"has no usable annotations, and {len(source.photos):,} photos. {BOX_LAYOUTS}"
    elif source.named:
        what = 'lists no image with a label. Give a CSV file with the columns "path" and "label".'
    elif source.photos:
        what = f"holds images, but none in a class folder or a table. {folders.LAYOUT}"
    else:
        others = [*walker.dangling, *(file.name for file in source.files), *walker.others]
        what = f"holds no images{f', only {some(others)}' if others else ''}. {folders.LAYOUT}"
    if source.photos and not (causes or source.named):
        causes = [LeftOut(str(file), "it is in no known format") for file in source.files]
    if source.reading.format:
        what += " Or drop `format`."
    return InputError(f"{place} {what}{lines(causes, 5)}")


def _join(best: Labelling, other: Labelling) -> None:
    """Adds the splits that only `other` labels. Refuses it if it is as sure, and says otherwise."""
    mine = {each.photo for each in best.annotations}
    roles = {each.role or "train" for each in best.annotations}
    extra = [each for each in other.annotations if each.photo not in mine]
    is_asked = bool(best.source.reading.format)
    joined = [each for each in extra if is_asked or (each.role and each.role not in roles)]
    if best.packed or other.packed:
        difference = "they hold different images"
    elif len(joined) < len(extra):
        example = next(each for each in extra if (each.role or "train") in roles or not each.role)
        both = f"`format={best.name},{other.name}` joins them"
        difference = f"only the second has {example.photo} ({both})"
    else:
        difference = difference_between(best, other)
    is_rival = other.certainty == best.certainty or (
        other.rivals_folders and best.name == "folders"
    )
    if difference and is_rival:
        raise InputError(
            f"{best.source.root} has labels as {best.title} and as {other.title}, and "
            f"{difference}. Choose one with `format={best.name}` or `format={other.name}`."
        )
    if difference and other.name != "folders" and other.annotations:
        cause = f"{difference}, and the {best.title} are used: `format={other.name}` chooses it"
        best.leave_out(other.annotations[0].file, cause)
    if other.name == "folders" and not difference and len(other.annotations) == len(mine):
        names = {each.photo: each.classes for each in other.annotations}  # a table may number them
        for each in best.annotations:
            each.classes = names.get(each.photo, each.classes)
    if joined and (other.certainty or joined[0].role == "train"):
        best.title += f" and {other.title}"
        best.annotations += joined
        if best.source.wants_boxes:
            best.annotations.sort(key=lambda each: in_walk_order(each.photo))
        best.used |= other.used
        best.claimed |= other.claimed
        best.notes += other.notes
        best.unusable += other.unusable
        best.unused += other.unused

"""Reads a source's annotations, and chooses among them if it has several layouts."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from nin_keras.data.layouts.boxes.annotations import Labelling
from nin_keras.data.layouts.boxes.contents import Contents
from nin_keras.errors import InputError


class BoxLayout(NamedTuple):
    name: str
    readers: tuple[Callable[[Contents, Labelling], None], ...]
    data_suffixes: tuple[str, ...]
    """Of the files that may be given as the data."""
    other_suffixes: tuple[str, ...] = ()


def read_annotations(source: Contents, layouts: Iterable[BoxLayout]) -> Labelling:
    """Reads the first layout that the source has, unless a later one describes far more photos.

    People convert their labels, and keep both.
    """
    best, best_name, tried = Labelling(), "", {}
    for layout in layouts:
        if best.annotations and 2 * len(best.annotations) >= len(source.photos):
            break
        try:
            other = Labelling()
            for read in layout.readers:
                read(source, other)
        except InputError as error:
            if not best.annotations:
                raise
            best.leave_out(source.root, error)
            continue
        tried[layout.name] = other
        if len(other.annotations) > 2 * len(best.annotations):
            best, best_name = other, layout.name
    for name, other in tried.items():
        if not best.annotations:  # any of them may say why
            best.unusable += other.unusable
            best.unused += other.unused
        elif other.annotations and other is not best:
            cause = f"it is among {len(other.annotations):,} annotations in {name} format, and "
            best.leave_out(
                other.annotations[0].name, f"{cause}those in {best_name} format are used"
            )
    return best

"""Computes a vector for each photo once, whichever folder or data set the photo is in."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from nin_keras.data.copies import first_of_each
from nin_keras.data.dataset import Split, pixel_hashes
from nin_keras.data.images.vectors import open_vectors
from nin_keras.progress import progress
from nin_keras.threads import chunked

ROWS_AT_ONCE = 1024


def remembered(
    photos: Split,
    kind: str,
    dtype: np.dtype,
    compute: Callable[[Split], Iterable[np.ndarray]],
    doing: str,
) -> Iterator[np.ndarray]:
    """Yields a row for each photo, in order and in batches. The cache gives those that it has.

    Args:
        kind: Names all that decides the rows besides the photos, and may be a file's name.
        compute: Gives the rows of some photos, in batches.
        doing: What the progress bar says.
    """
    hashes = pixel_hashes(photos).tolist()
    with open_vectors(kind) as vectors:
        firsts = np.sort(first_of_each(np.array(hashes, np.uint64))).tolist()
        if missing := [row for row in firsts if vectors.get(hashes[row]) is None]:
            rows = iter(missing)
            with progress(None, doing, total=len(missing)) as bar:
                for batch in compute(photos.take(missing)):
                    vectors.put({hashes[next(rows)]: x.tobytes() for x in batch.astype(dtype)})
                    bar.update(len(batch))
        for some in chunked(hashes, ROWS_AT_ONCE):
            stored = [vectors.get(each) or b"" for each in some]
            yield np.frombuffer(b"".join(stored), dtype).reshape(len(stored), -1)

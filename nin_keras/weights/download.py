"""Fetches a file once, and trusts it only by its hash."""

import hashlib
import http.client
import shutil
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

from filelock import FileLock
from tqdm.utils import CallbackIOWrapper

from nin_keras.errors import InputError
from nin_keras.files import atomic_path, cache_folder
from nin_keras.progress import progress

TIMEOUT_SECONDS = 30
# Plain HTTP can be answered by anyone, with a stream that never ends.
MOST_BYTES = 500 * 2**20


@dataclass(frozen=True)
class WebFile:
    url: str
    sha1: str

    @property
    def name(self) -> str:
        return self.url.rpartition("/")[2]

    def fetch(self) -> Path:
        """The cached copy, downloaded first if there is none."""
        path = cache_folder() / "weights" / self.name
        if path.exists():
            return _verified(path, "SHA-1", self.sha1)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            # The workers on one machine all start at once.
            with FileLock(path.with_suffix(".lock")):
                if not path.exists():
                    self._download(path)
        except (OSError, http.client.HTTPException) as error:
            raise _unavailable(error, f"{self.url} (SHA-1 {self.sha1})", path) from error
        return path

    def _download(self, path: Path) -> None:
        def count(size: int) -> None:
            bar.update(size)
            if bar.n > MOST_BYTES:
                raise OSError(f"the server sent more than {MOST_BYTES // 2**20} MB")

        # `urlretrieve` and Keras's `get_file` have no timeout, and would hang on a silent server.
        with atomic_path(path) as scratch, urlopen(self.url, timeout=TIMEOUT_SECONDS) as response:
            bar = progress(None, path.name, total=response.length, unit="B", unit_scale=True)
            with bar, scratch.open("wb") as file:
                shutil.copyfileobj(CallbackIOWrapper(count, response), file)
            if (received := _digest(scratch, "SHA-1")) != self.sha1:
                raise OSError(f"what arrived is cut short or is another file (SHA-1 {received})")


@dataclass(frozen=True)
class HubFile:
    """A file on the Hugging Face hub."""

    repository: str
    name: str
    revision: str
    sha256: str

    def fetch(self) -> Path:
        """A copy saved by hand in our cache, or else the one in the hub's own cache."""
        path = cache_folder() / "weights" / f"{Path(self.repository).name}{Path(self.name).suffix}"
        if path.exists():
            return _verified(path, "SHA-256", self.sha256)
        from huggingface_hub import hf_hub_download, hf_hub_url

        try:
            found = hf_hub_download(self.repository, self.name, revision=self.revision)
        except Exception as error:  # the hub's client passes on those of its HTTP libraries
            url = hf_hub_url(self.repository, self.name, revision=self.revision)
            raise _unavailable(error, f"{url} (SHA-256 {self.sha256})", path) from error
        return _verified(Path(found).resolve(), "SHA-256", self.sha256)


def _unavailable(error: Exception, wanted: str, path: Path) -> InputError:
    cause = " ".join(str(error).split()).rstrip(".")
    return InputError(
        f"Could not download {path.name}: {cause}. Fetch {wanted} some other way, and save it as "
        f"{path}."
    )


def _verified(path: Path, algorithm: str, digest: str) -> Path:
    if _digest(path, algorithm) != digest:
        raise InputError(
            f"{path} is damaged or is another file: its {algorithm} is not {digest}. Delete it to "
            "have it downloaded again, or give its path as the weights if you trust it."
        )
    return path


def _digest(path: Path, algorithm: str) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm.replace("-", "").lower()).hexdigest()

import pytest

STRAYS = {
    "README.md": "# Photos",
    "notes.txt": "3 cameras, 2 days",
    "stats.json": '{"images": 12, "mean": [0.4, 0.5, 0.4]}',
    "config.yaml": "epochs: 10\nval: true",
    "results.csv": "epoch,loss\n1,0.9\n2,0.5",
    "classes.csv": "id,name\n90,cat\n91,dog",
    "log.jsonl": '{"step": 1}\n{"step": 2}',
    "build.xml": "<project/>",
    "Thumbs.db": "\0",
    "._1.jpg": "\0",
    "clip.mp4": "\0",
}


@pytest.fixture(scope="session")
def strew():
    """Puts files that hold no labels into random folders under a root."""

    def write(root, random):
        folders = [root, *sorted(path for path in root.rglob("*") if path.is_dir())]
        for name in random.choice(list(STRAYS), 8):
            (folders[random.integers(len(folders))] / name).write_text(STRAYS[name])

    return write


@pytest.fixture
def tree(tmp_path, write_photos):
    """Writes each text under its name. A name with None is a photo of 80 × 60."""

    def write(files):
        for name, text in files.items():
            (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if text is None:
                write_photos(tmp_path, name, size=(60, 80))
            else:
                path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path

    return write

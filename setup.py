from pathlib import Path

from setuptools import find_namespace_packages, setup

COMPRESS = ["tensorflow-model-optimization>=0.8.1", "tf-keras>=2.22,<2.23", "setuptools"]
DETECT = ["anyascii", "av>=18", "opencv-contrib-python-headless"]
DEVELOPMENT = [
    "build",
    "hypothesis",
    "import-linter",
    "ipykernel",
    "jupyter-client",
    "mypy",
    "playwright",
    "pycocotools",
    "pytest>=9",
    "pytest-xdist",
    "ruff",
    "types-PyYAML",
]
# It has only pre-releases, which pip takes because the bound is one.
MICRO = "tflite-micro>=0.dev20261023182759"
MICRO_HAS_WHEELS = "sys_platform=='linux' and platform_machine=='x86_64'"
NPU = "ethos-u-vela>=5.2"
OTHER_BACK_ENDS = ["jax", "torch==2.13.0"]

setup(
    name="nin-keras",
    version="0.1.0",
    description="Network In Network and GoogLeNet in Keras 3, from paper to phone",
    long_description=Path(__file__).with_name("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.11,<3.15",  # TensorFlow has no wheels beyond
    classifiers=[
        "Operating System :: MacOS",
        "Operating System :: POSIX :: Linux",
        *(f"Programming Language :: Python :: 3.{minor}" for minor in range(11, 15)),
    ],
    # tflite has no __init__.py, so that it can share its name with PyPI's `tflite`.
    packages=find_namespace_packages(
        include=["nin_keras*", "tflite*", "trainers*"], exclude=["*.__pycache__"]
    ),
    package_data={"": ["*.css", "*.html", "*.js", "*.npz", "*.tsv", "*.txt", "py.typed"]},
    entry_points={"console_scripts": ["nin-keras = trainers.__main__:main"]},
    # Keras, LiteRT, TensorFlow and TFDS are held to one minor version: we use their private names.
    install_requires=[
        "ai-edge-litert>=2.4,<2.5",
        "filelock",
        "flatbuffers",
        "h5py",
        "huggingface_hub",
        "imagehash",
        "importlib_resources",  # TFDS needs it and does not say so
        "jinja2",
        "keras>=3.16,<3.17",
        "numpy",
        "pillow>=11.3",
        "pillow-heif>=1.9",  # its libheif, 1.23.7, has the fix for CVE-2026-84383
        "platformdirs",
        "protobuf",
        "psutil",
        "pyarrow",
        "pyyaml",
        "rawpy",
        "safetensors",
        "scikit-learn<1.14",  # it drops the `C` of LogisticRegression
        "scipy",
        "segno",
        "tensorboard",
        "tensorflow>=2.22,<2.23",
        "tensorflow-datasets>=4.9.10,<4.10",
        "tqdm",
        "webencodings",
    ],
    extras_require={
        "benchmarks": ["timm", "torch", "torchvision", "transformers", "ultralytics"],
        "compress": COMPRESS,
        "detect": DETECT,
        "dev": [
            *COMPRESS,
            *DETECT,
            *DEVELOPMENT,
            *OTHER_BACK_ENDS,
            NPU,
            f"{MICRO}; {MICRO_HAS_WHEELS}",
        ],
        "gpu": ["tensorflow[and-cuda]"],
        "micro": [MICRO],
        "npu": [NPU],
    },
)

"""Measure the latency, size and memory of TFLite files on this machine."""

import os
from argparse import Namespace

from trainers.cli import flags as kinds
from trainers.cli.command import Result, run
from trainers.cli.flags import Parser

__all__ = ["main", "parser"]

MOST_THREADS = 256
thread_count = kinds.number(
    int, f"whole numbers from 1 to {MOST_THREADS}", lambda value: 1 <= value <= MOST_THREADS
)


def thread_counts(text: str) -> list[int]:
    return [thread_count(part) for part in text.split(",")]


def parser() -> Parser:
    parser = Parser("benchmark", __doc__)
    parser.add_shared("model", required=True, help="a .tflite file; repeat it to compare several")
    parser.add_argument(
        "--threads",
        type=thread_counts,
        default=[count for count in (1, 2, 4) if count <= (os.cpu_count() or 1)],
        metavar="N,N",
        help="the thread counts to time (default: 1,2,4, as far as there are cores)",
    )
    parser.add_argument(
        "--seconds",
        type=kinds.positive_float,
        default=2.0,
        metavar="S",
        help="spent on each file at each thread count (default: 2)",
    )
    return parser


def main(flags: Namespace) -> Result:
    from tflite.benchmark.latency import cpu_name
    from tflite.benchmark.measurements import benchmark

    results = benchmark(flags.model, flags.threads, flags.seconds)
    return Result(
        {"cpu": cpu_name(), "models": [result.to_json() for result in results]},
        "\n\n".join([f"Measured on this machine ({cpu_name()}).", *map(str, results)]),
    )


if __name__ == "__main__":
    run(parser(), main)

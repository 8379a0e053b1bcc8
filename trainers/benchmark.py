"""`python -m trainers.benchmark`, which is `nin-keras benchmark`."""

from trainers.cli.command import main

if __name__ == "__main__":
    main("benchmark")

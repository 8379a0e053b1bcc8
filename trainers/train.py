"""`python -m trainers.train`, which is `nin-keras train`."""

from trainers.cli.command import main

if __name__ == "__main__":
    main("train")

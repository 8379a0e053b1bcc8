"""`python -m trainers.evaluate`, which is `nin-keras evaluate`."""

from trainers.cli.command import main

if __name__ == "__main__":
    main("evaluate")

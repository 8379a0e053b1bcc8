"""`python -m trainers.export`, which is `nin-keras export`."""

from trainers.cli.command import main

if __name__ == "__main__":
    main("export")

"""`python -m trainers.detector`, which is `nin-keras detector`."""

from trainers.cli.command import main

if __name__ == "__main__":
    main("detector")

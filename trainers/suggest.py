"""`python -m trainers.suggest`, which is `nin-keras suggest`."""

from trainers.cli.command import main

if __name__ == "__main__":
    main("suggest")

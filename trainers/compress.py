"""`python -m trainers.compress`, which is `nin-keras compress`."""

from trainers.cli.command import main

if __name__ == "__main__":
    main("compress")

"""`python -m trainers.predict`, which is `nin-keras predict`."""

from trainers.cli.command import main

if __name__ == "__main__":
    main("predict")

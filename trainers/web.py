"""`python -m trainers.web`, which is `nin-keras web`."""

from trainers.cli.command import main

if __name__ == "__main__":
    main("web")

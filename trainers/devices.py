"""`python -m trainers.devices`, which is `nin-keras devices`."""

from trainers.cli.command import main

if __name__ == "__main__":
    main("devices")

"""`python -m trainers.audit`, which is `nin-keras audit`."""

from trainers.cli.command import main

if __name__ == "__main__":
    main("audit")

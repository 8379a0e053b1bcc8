"""`python -m trainers`, which is `nin-keras`."""

from trainers.cli.command import main

if __name__ == "__main__":
    main()

"""`python -m trainers.imagenet`, which is `nin-keras imagenet`."""

from trainers.cli.command import main

if __name__ == "__main__":
    main("imagenet")

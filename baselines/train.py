"""`accelerate launch baselines/train.py [FLAGS]` runs `tacverse train` on any number of processes."""

import sys

from tacverse_baselines.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])

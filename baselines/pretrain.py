"""`accelerate launch baselines/pretrain.py [FLAGS]` runs `tacverse pretrain` on any number of processes."""

import sys

from tacverse_baselines.cli import main

if __name__ == "__main__":
    main(["pretrain", *sys.argv[1:]])

"""The TacVerse loading script: the `datasets` builder, and the command that runs it.

`datasets` no longer executes loading scripts, so the builder runs ahead of time and writes a Parquet store:

    python loading_script/tacverse.py [SOURCE ...]    # accepts the arguments of `tacverse prepare`

`load_dataset("tacverse", "force-ViTacTip")` then reads that store. The builder also works without a store:

    builder = TacVerse(config_name="force-ViTacTip", data_dir="downloads", fewshot_seeds=[0, 1])
    builder.download_and_prepare()  # reads the frames, drops near-duplicates by SSIM, and splits by trial
    splits = builder.as_dataset()

`TacVerse.BUILDER_CONFIGS` lists the release's configs. Each is a `TacVerseConfig`, with the fields `task`,
`sensor`, `ssim_threshold` and `fewshot_seeds`. Both classes are defined in `tacverse_data/builder.py`.
"""

import sys

from tacverse_data.builder import TacVerse, TacVerseConfig
from tacverse_data.cli import main

__all__ = ["TacVerse", "TacVerseConfig"]

if __name__ == "__main__":
    main(["prepare", *sys.argv[1:]])

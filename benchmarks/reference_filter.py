"""The SSIM filter as a single-process scikit-image loop. It prints the file name of each kept frame."""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.metrics import structural_similarity

if __name__ == "__main__":
    last_kept_frame = None
    for path in sorted(Path(sys.argv[1]).glob("*.jpg")):
        frame = np.asarray(Image.open(path).convert("L"))
        if last_kept_frame is None or structural_similarity(last_kept_frame, frame, data_range=255) < 0.99:
            last_kept_frame = frame
            print(path.name)

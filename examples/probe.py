"""Train a linear probe on a frozen Hub backbone, and evaluate it on the source sensor and a second sensor.

Run this in the directory that contains tacverse/.
"""

from tacverse_baselines import Train, evaluate, train

run = train(
    Train(model="facebook/dinov2-small", freeze=True, image_size=56, epochs=3, batch_size=16, lr=1e-3)
)
for evaluation in evaluate(run.folder, ["force-GelSightNoMarker", "force-ViTacTip"]):
    print(evaluation.target, evaluation.metrics)

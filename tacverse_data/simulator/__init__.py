"""Simulated frames of the release's sensors and tasks, written in the release's layout.

`trajectories` samples the contacts, `indenters` and `gel` compute the gel's deformation, `rendering` renders
it for one of the `sensors`, and `release` writes the ZIPs. Lengths are in millimeters and forces in newtons.
In a frame, x points right and y points down.
"""

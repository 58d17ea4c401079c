"""Matplotlib figures. Each `draw_*` function sets the size of an empty figure, and draws on it."""

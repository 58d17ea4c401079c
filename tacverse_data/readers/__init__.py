"""Readers. Each converts one source layout to a `Recording`, without decoding any image."""

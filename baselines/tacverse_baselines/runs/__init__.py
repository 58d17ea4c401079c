"""Saved runs and studies: their directories, records, identifiers and model cards."""

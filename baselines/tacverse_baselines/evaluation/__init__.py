"""Evaluate models, and score saved predictions, on test splits."""

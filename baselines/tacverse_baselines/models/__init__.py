"""Models built on transformers: where their weights come from, and how they are saved."""

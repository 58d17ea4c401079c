"""The on-disk dataset format: Parquet shards, `manifest.json` and a generated dataset card."""

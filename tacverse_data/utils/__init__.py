"""General-purpose helpers shared by the dataset and the baselines."""

"""Plan training jobs, and optimize their objectives with one Trainer on Accelerate."""

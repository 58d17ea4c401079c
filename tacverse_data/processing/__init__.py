"""Operations on frame sequences: SSIM deduplication, train/validation/test splits, few-shot subsets."""

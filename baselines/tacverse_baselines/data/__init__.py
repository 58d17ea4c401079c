"""Read frames and labels from a store, and load them as batches on a device."""

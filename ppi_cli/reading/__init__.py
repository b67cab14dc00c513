"""Files to typed NumPy batches: the only code that imports Polars."""

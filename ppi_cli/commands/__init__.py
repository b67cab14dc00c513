"""The flags of each subcommand. Nothing here imports Polars, NumPy or SciPy until there is work to do."""

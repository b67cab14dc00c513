"""The kernel: NumPy and SciPy only, with no files, printing or flags.

Everything is computed for all *cells* at once. A cell is one independent analysis, such as a
group, and is made of one or more strata. Results have the shape (cells, terms).
"""

"""Limits of size. Each lies above real use, and a run past it is refused before it takes much memory."""

# A categorical covariate with more levels than this is nearly always an id column.
MAX_LEVELS = 500
# Summaries are terms × terms, and their arithmetic grows with the square.
MAX_TERMS = 1_000
# Every pair of classes, or of compared levels, is tested.
MAX_COMPARED = 200
MAX_GROUPS = 200_000
# Labeled rows are held in memory.
MAX_LABELED_ROWS = 10_000_000
# Of a run's forecast peak, which leaves room within 4 GiB for the program itself.
MAX_HELD_BYTES = 4_000_000_000
# (Terms + `KEY_NUMBERS`) × clusters, or × absorbed levels and their pairs.
MAX_CLUSTER_NUMBERS, KEY_NUMBERS = 50_000_000, 4
# A taller picture cannot be read on a page or a screen. A ranking has thinner rows.
MOST_PLOTTED, MOST_PLOTTED_RANKS = 60, 200
MAX_LINE_BYTES = 16 * 2**20
# A file that can only be read whole. In JSON, each comma or brace also stands for about 70 bytes of objects.
MAX_DOCUMENT_BYTES, MAX_DOCUMENT_MARKS = 512 * 2**20, 30_000_000

# The forecast, in bytes, as benchmarks/limits.py measures it. For a labeled row: itself, each of its terms,
# and more for each that it holds as a number and not as the code of a level.
ROW_BYTES, TERM_BYTES, DENSE_BYTES = 220, 8, 55
# For each pair of terms in each stratum, each row of the result, and as many clusters as there may be.
PAIR_BYTES, ESTIMATE_BYTES, CLUSTERS_BYTES = 170, 1_000, 1_600_000_000

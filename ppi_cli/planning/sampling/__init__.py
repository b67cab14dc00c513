"""Which units to label, and each one's exact chance of being chosen. A unit is a row or a cluster."""

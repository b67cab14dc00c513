"""From a pool of files to a sheet of rows to label: one pass surveys the pool, and one fetches the rows."""

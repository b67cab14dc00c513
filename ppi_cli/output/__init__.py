"""Renderers of a report: table, JSON, CSV and plot.

Each format has one `functools.singledispatch` function, with a registration for each kind of report:
`table.body`, `json_format.body`, `csv_format.records` and `plot.draw`.
"""

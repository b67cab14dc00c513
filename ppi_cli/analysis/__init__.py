"""From a request to a report: reads the rows, asks the kernel, and puts its answer into words."""

"""The measurements behind docs/benchmarks.md. Each module's ``run`` yields the rows of one table."""

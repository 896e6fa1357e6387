"""The report."""

report = None

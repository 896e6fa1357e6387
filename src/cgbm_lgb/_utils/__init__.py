"""Plumbing that every layer uses: checks, messages, files, numba and sums across workers."""

"""The measure against peers: ``python -m benchmarks.peers FOLDER``."""

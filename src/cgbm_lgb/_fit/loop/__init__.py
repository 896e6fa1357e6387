"""The boosting loop, in ``cycle``, and what watches it from outside."""

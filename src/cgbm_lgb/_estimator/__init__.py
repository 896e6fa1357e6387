"""The scikit-learn estimator, and the protocol that all estimators share."""

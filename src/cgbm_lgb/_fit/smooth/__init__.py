"""The smooth and credibility terms that the trees start from: a penalised additive model."""

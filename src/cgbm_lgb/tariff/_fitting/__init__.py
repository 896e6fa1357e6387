"""From a fitted model to a tariff."""

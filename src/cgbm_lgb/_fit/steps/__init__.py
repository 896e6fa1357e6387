"""The five steps of a fit: prepare, initialise, select, boost and calibrate."""

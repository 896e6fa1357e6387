"""From checked inputs to a fitted model. Start reading at ``pipeline.fit_model``."""

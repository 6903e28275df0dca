"""Next-page predictors: UPDM, and the ranker that improves on it."""

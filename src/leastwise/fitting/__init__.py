"""From a dataset to a fit: the plan, the estimate, and all that is inferred from it."""

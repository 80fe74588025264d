"""The pictures of a model, or of a minimisation. Each is a new Matplotlib figure."""

"""Average effects, means and contrasts: all are sums of predictions, from one pass."""

"""From a model's text to its calls, and from calls to a label. Pure Python: it knows no model."""

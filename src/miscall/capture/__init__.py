"""Model to text and features, in one pass. Knows nothing of gold, parsing or detectors."""

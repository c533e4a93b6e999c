"""From a benchmark's source to Items. Knows no model."""

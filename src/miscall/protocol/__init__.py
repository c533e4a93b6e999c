"""Folds, the cross-fit and its statistics. Works on arrays, and knows no detector or model."""

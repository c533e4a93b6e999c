"""The detector `fused`: a risk for each decision of a call, stacked with probes of the model's internals."""

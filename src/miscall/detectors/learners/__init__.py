"""How detectors are fitted. A learner maps `protocol.crossfit.Training` to a model that scores items."""

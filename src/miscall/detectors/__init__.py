"""From the features of an output to a score. One module of declarations per tier; none sees the gold."""

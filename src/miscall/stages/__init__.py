"""One thin module per pipeline stage. Each reads and writes the files of a study, and knows nothing of DVC."""

"""What the mechanisms and the audit share: errors, files, threads, classifiers and metrics."""

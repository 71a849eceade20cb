"""Groups, the paper's two datasets, and users' tables."""

"""The replication study: what is run, how, and the tables and figures made from it."""

import warnings

# Importing pooch in a notebook warns that widgets are missing, with a path of the machine.
warnings.filterwarnings("ignore", "IProgress not found")

"""The replication study: what is run, how, and the tables and figures made from it."""

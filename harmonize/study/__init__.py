"""From users' own files to a release: the study file, the run, the report and the command line."""

"""One module for each job. Its settings model serves the command line and workflow files alike."""

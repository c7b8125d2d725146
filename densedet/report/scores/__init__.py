"""An evaluation's report and tables."""

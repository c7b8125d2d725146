"""Other tools' labels, predictions and data sets."""

"""Photos, labels and the Parquet sets that hold them."""

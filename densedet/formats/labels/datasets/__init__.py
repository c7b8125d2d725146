"""Photos and boxes in other tools' layouts, read where they lie: Parquet, `metadata.jsonl` and WebDataset's tars."""

"""A reader for each format. It returns a `BoxFile`: what the file says, with nothing paired yet."""

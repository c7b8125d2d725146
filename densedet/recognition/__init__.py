"""Which product a facing is: the embedder, the gallery and clustering."""

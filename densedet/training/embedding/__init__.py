"""Training the embedding that tells products apart."""

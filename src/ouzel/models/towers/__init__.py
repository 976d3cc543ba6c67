"""Vision towers: each turns an image's patches into rows that stand in for token embeddings."""

"""The `Model` that every front uses: from a `Request` to token ids, and from ids to text."""

"""The loop: scheduling, the KV cache, the prefix cache and sampling. It sees only token ids."""

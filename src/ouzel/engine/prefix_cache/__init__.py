"""The prefix cache: in memory, and with `--prompt-cache` on disk too."""

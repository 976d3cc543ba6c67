"""What a model would take and give on this machine, worked out without its weights."""

AGENT_PROMPT_TOKENS = 13_000  # about what Claude Code sends first, with its tools

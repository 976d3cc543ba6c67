"""From an agent's conversation, with its tools, to a prompt by the model's own template."""

"""Chat templates, conversations, tool calls and grammars. `formats/` has each family's own."""

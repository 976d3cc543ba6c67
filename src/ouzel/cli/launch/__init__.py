"""`ouzel launch`: a coding agent, with a server of its own."""

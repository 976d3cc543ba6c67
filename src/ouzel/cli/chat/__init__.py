"""`ouzel chat`: a conversation in the terminal."""

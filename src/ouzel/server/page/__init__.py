"""The web page: its files, and the private routes that they call."""

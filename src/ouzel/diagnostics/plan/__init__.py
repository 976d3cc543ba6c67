"""What a model would take and give on this machine, worked out without its weights."""

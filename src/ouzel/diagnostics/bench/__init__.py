"""How fast a model runs at each budget, beside what this machine's disk and RAM allow."""

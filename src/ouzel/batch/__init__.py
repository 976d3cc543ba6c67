"""`ouzel batch`: a file of requests to a file of results. Only `cluster` imports Ray."""

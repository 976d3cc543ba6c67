"""Each family's best known model, as a hollow twin of its release.

A twin has the release's tensor names, shapes and types. Its routed experts are file holes, which
cost no I/O, so it proves planning, loading and memory, and says nothing about speed.
"""

"""The parsed rows of a run: how they are stored in chunks, and how work is sent to them."""

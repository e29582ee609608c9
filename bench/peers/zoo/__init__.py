"""Makes the models of the comparison. It runs in the Python that has MXNet."""

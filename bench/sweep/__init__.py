"""Times every family of operators beside MXNet, and lists those where opreg does worst."""

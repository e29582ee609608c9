// There is only one target, so nothing is included again. See highway.h.

"""Writes cases that MXNet 2.0 has exported and computed, and the list of its operators."""

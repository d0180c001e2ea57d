"""Divide and conquer, from the pilot sample to the weighted means. Start at `divide.py`."""

"""Showing a fit to people: text, HTML and pictures."""

"""Articulated people, rendered and seen through the video converter. Seeded throughout."""

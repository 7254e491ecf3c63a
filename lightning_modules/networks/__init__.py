"""The papers' networks and our own. All take frames as ``[B, T, C, H, W]``."""

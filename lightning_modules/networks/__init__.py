"""The two papers' networks. Both take frames as ``[B, T, C, H, W]``."""

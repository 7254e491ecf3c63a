from contextlib import contextmanager

import torch


@contextmanager
def float32_convolutions(precision):
    """``ieee`` or ``tf32``."""
    conv = torch.backends.cudnn.conv
    before, conv.fp32_precision = conv.fp32_precision, precision
    try:
        yield
    finally:
        conv.fp32_precision = before

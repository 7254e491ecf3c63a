"""A second device for machines that have none.

Its tensors keep their data on the CPU but, like a GPU's, refuse to mix with the CPU's or to become
NumPy arrays. Triton's kernels run on it in the interpreter. PyTorch cannot forget a device, so
`pretend_gpu` needs a process of its own.
"""

from collections import Counter
from contextlib import contextmanager
from functools import partial, partialmethod
from unittest.mock import patch

import torch
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.plugins import MixedPrecision
from lightning.pytorch.strategies import SingleDeviceStrategy
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from kinespike import cluster
from lightning_modules.spiking import backends, self_check
from tests.devices import ledger

NAME = "pretend"
aten = torch.ops.aten
AUTOCAST_TO_HALF = (aten.linear, aten.conv2d, aten.matmul)

launches = Counter()  # of each Triton kernel, by its name and the type of its first tensor
skips_kernels = False


class PretendTensor(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, host):
        layout = host.shape, host.stride(), host.storage_offset()
        with torch.inference_mode(host.is_inference()):
            tensor = cls._make_wrapper_subclass(cls, *layout, dtype=host.dtype, device=f"{NAME}:0")
        tensor.host = host
        return tensor

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})

    def __repr__(self):
        return f"PretendTensor({self.host})"

    def __reduce_ex__(self, protocol):
        return self.detach().cpu().__reduce_ex__(protocol)

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, **_):
        raise TypeError(f"a tensor on {NAME} cannot become a NumPy array")


class Dispatcher(TorchDispatchMode):
    """Sees the operators that make a tensor on the device out of none, such as ``zeros``."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return dispatch(operator, args, kwargs or {})


def dispatch(operator, args, kwargs):
    if not any(map(is_pretend, tree_leaves((args, kwargs)))):
        return operator(*args, **kwargs)
    # Inference mode leaves whole the operators that autograd would have split into simpler ones.
    composite = torch._C.DispatchKey.CompositeImplicitAutograd
    if torch._C._dispatch_has_kernel_for_dispatch_key(operator.name(), composite):
        with Dispatcher():
            return operator._op_dk(composite, *args, **kwargs)

    refuse_mixed_devices(operator, args, kwargs)
    destination = kwargs.get("device")
    host_args, host_kwargs = on_host((args, kwargs))
    if destination is not None:
        host_kwargs["device"] = torch.device("cpu")
    result = operator(*host_args, **host_kwargs)
    if operator.overloadpacket in ledger.EMPTY and skips_kernels:
        result.zero_()
    ledger.note_operator(operator, args, kwargs, result, is_pretend)

    if torch.Tag.inplace_view in operator.tags:  # the wrapper must follow its data's new shape
        with torch._C._DisableTorchDispatch(), torch._C._AutoDispatchBelowADInplaceOrView():
            args[0].data = PretendTensor(args[0].host)
    if destination is not None and not is_pretend(destination):
        return result
    changed = tensors_in(args, kwargs) if operator._schema.is_mutable else []
    originals = {id(on_host(tensor)): tensor for tensor in changed}
    return tree_map_only(
        torch.Tensor,
        lambda host: originals[id(host)] if id(host) in originals else PretendTensor(host),
        result,
    )


def refuse_mixed_devices(operator, args, kwargs):
    """CUDA's rules: the CPU may give single numbers and indices, and copies go either way."""
    if operator.overloadpacket in ledger.TRANSFERS:
        return
    if operator.overloadpacket in ledger.INDEXING and is_pretend(args[0]):
        args = (args[0], *args[2:])
    tensors = tensors_in(args, kwargs)
    strangers = [tensor for tensor in tensors if not is_pretend(tensor)]
    written_to_cpu = operator._schema.is_mutable and not is_pretend(tensors[0])
    if len(strangers) < len(tensors) and (written_to_cpu or any(t.dim() for t in strangers)):
        raise RuntimeError(f"{operator} got tensors on both {NAME} and cpu")


def is_pretend(value):
    return isinstance(value, PretendTensor) or (
        isinstance(value, torch.device) and value.type == NAME
    )


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def on_host(values):
    return tree_map_only(PretendTensor, lambda tensor: tensor.host, values)


def interpret(kernel, run, *args, **kwargs):
    """A kernel gets bare pointers, so it would silently misread any other tensor."""
    assert all(is_pretend(tensor) and tensor.is_contiguous() for tensor in tensors_in(args))
    launches[f"{kernel.__name__} {args[0].dtype}"] += 1
    ledger.note_kernel(kernel.__name__, tensors_in(args))
    if not skips_kernels:
        with torch._C._DisableTorchDispatch():
            run(kernel, *on_host(args), **kwargs)


def autocast(operator, *args, **kwargs):
    half = torch.get_autocast_dtype(NAME)
    with torch.autocast(NAME, enabled=False):
        return operator(*tree_map_only(torch.Tensor, lambda t: t.to(half), args), **kwargs)


class PretendAccelerator(CPUAccelerator):
    def setup_device(self, device):
        """The CPU's would refuse another device."""


def trainer_options(usual, options):
    chosen = usual(options)
    strategy = SingleDeviceStrategy(torch.device(NAME, 0), PretendAccelerator())
    if (
        options.precision == "16-mixed"
    ):  # for a device that it does not know, Lightning picks CUDA's
        chosen |= {
            "precision": None,
            "plugins": [*chosen["plugins"], MixedPrecision("16-mixed", NAME)],
        }
    return chosen | {"strategy": strategy, "accelerator": "auto"}


@contextmanager
def pretend_gpu():
    """Within it, the device exists, and kinespike's commands run on it."""
    from triton.runtime.interpreter import InterpretedFunction

    _setup_privateuseone_for_python_backend(NAME)
    getattr(torch, NAME).get_amp_supported_dtype = lambda: [torch.float16]
    others, casts = torch.library.Library("_", "IMPL"), torch.library.Library("aten", "IMPL")
    others.fallback(torch.library.fallthrough_kernel, "AutocastPrivateUse1")
    for operator in AUTOCAST_TO_HALF:
        casts.impl(operator.default, partial(autocast, operator.default), "AutocastPrivateUse1")
    torch._C._set_only_lift_cpu_tensors(
        True
    )  # or torch.tensor(device=...) passes the dispatcher by

    with (
        patch.dict(backends.FUSED, {NAME: backends.FUSED["cuda"]}),
        patch.object(InterpretedFunction, "run", partialmethod(interpret, InterpretedFunction.run)),
        patch.object(torch, "Event", ledger.Event),
        patch.object(cluster, "trainer_options", partial(trainer_options, cluster.trainer_options)),
        torch.autograd.set_multithreading_enabled(False),
        Dispatcher(),
    ):
        yield torch.device(NAME, 0)


@contextmanager
def only_counting():
    """The slow interpreter is left out, so kernels give zeros. Counts depend on no value."""
    with (
        patch.dict(globals(), skips_kernels=True),
        patch.object(self_check, "require_correct", lambda *_: None),
    ):
        yield

"""A pretend cuda:0 for a torch that was built without CUDA.

Tensors say that they are on cuda:0 and carry CUDA's dispatch keys, so torch's real table of
autocast applies, but their memory and kernels are the CPU's. Mixing devices raises, and whatever
would make the host wait is counted in `WAITS`.

It cannot see cuDNN, fused attention, NCCL, pinned memory or speed. It uses private parts of the
torch that tools/constraints.txt pins.
"""

import sys
import warnings
from collections import Counter
from functools import cache
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode

aten, CUDA, CPU = torch.ops.aten, torch.device("cuda", 0), torch.device("cpu")
WAITS = Counter()  # by line of asrkit, and cause
PROPERTIES = SimpleNamespace(name="Pretend GPU", total_memory=16 * 2**30, major=8, minor=0)

_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
_WAITING = {
    aten._local_scalar_dense,
    aten.nonzero,
    aten.masked_select,
    aten.unique_consecutive,
    aten.equal,
    aten.bincount,
    aten._ctc_loss,
    aten._ctc_loss_backward,
    aten._linalg_check_errors,
}
_HOST_ARGUMENTS = {
    aten._ctc_loss: (2, 3),
    aten._ctc_loss_backward: (3, 4),
    aten._pack_padded_sequence: (1,),
}
_OF_ONE_TYPE = {aten.mm, aten.bmm, aten.addmm, aten.baddbmm, aten.native_layer_norm}


def _leaves(arguments):
    """An operator's arguments nest only once. torch's pytrees are slow."""
    return [leaf for a in arguments for leaf in (a if isinstance(a, list | tuple) else (a,))]


def _map(change, value):
    if type(value) in (list, tuple):
        return type(value)([_map(change, each) for each in value])
    return change(value)


def _wait(cause):
    frame = sys._getframe(1)
    while frame and not frame.f_globals.get("__name__", "").startswith("asrkit."):
        frame = frame.f_back
    place = f"{frame.f_globals['__name__']}:{frame.f_lineno}" if frame else "?"
    WAITS[f"{place} {cause}"] += 1


def _on_gpu(tensor):
    return torch.Tensor._make_subclass(
        Gpu, tensor, False, dispatch_device=True, device_for_backend_keys=CUDA
    )


def _on_host(tensor):
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        return torch.empty(0, dtype=tensor.dtype).set_(
            tensor.untyped_storage(), tensor.storage_offset(), tensor.shape, tensor.stride()
        )


class Gpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    device = property(lambda self: CUDA)

    @classmethod
    def __torch_dispatch__(cls, func, types, args=(), kwargs=None):
        return _dispatch(func, args, kwargs or {})

    def tolist(self):
        _wait("tolist")
        return _on_host(self).tolist()

    def numpy(self, *, force=False):
        raise TypeError("can't convert cuda:0 device type tensor to numpy")

    def __reduce_ex__(self, protocol):
        return _on_host(self).__reduce_ex__(protocol)

    def __repr__(self):
        return f"Gpu({_on_host(self)})"


def _check(func, args, kwargs):
    """Raise what CUDA would, and count its waits."""
    op = func.overloadpacket
    if op in _INDEXING:
        indices = [index for index in args[1] if index is not None]
        if not isinstance(args[0], Gpu) and any(isinstance(index, Gpu) for index in indices):
            raise RuntimeError("indices should be on the cpu, as the indexed tensor is")
        for index in indices:
            if not isinstance(index, Gpu) or index.dtype == torch.bool:
                _wait("index by host tensor or mask")
        args = (args[0], *args[2:])
    if op is aten._pack_padded_sequence and isinstance(args[1], Gpu):
        raise RuntimeError("'lengths' argument should be a 1D CPU int64 tensor")
    for place, argument in enumerate([*args, *kwargs.values()]):
        takes_no_scalar = (place == 0 and func._schema.is_mutable) or op in (aten.stack, aten.cat)
        for leaf in () if place in _HOST_ARGUMENTS.get(op, ()) else _leaves([argument]):
            is_on_host = isinstance(leaf, torch.Tensor) and not isinstance(leaf, Gpu)
            if is_on_host and (leaf.dim() or takes_no_scalar):
                raise RuntimeError(f"{func} found tensors on both cuda:0 and cpu")
    if op in _OF_ONE_TYPE and len({t.dtype for t in args if isinstance(t, torch.Tensor)}) > 1:
        raise RuntimeError(f"mixed types in {func}")
    if op in (aten._fused_adam_, aten._fused_adamw_):
        for group in zip(*args[:4], strict=True):
            if len(set(map(_layout, group))) > 1:
                raise RuntimeError("a parameter, its gradient and its moments differ in layout")
    if op in _WAITING:
        _wait(op.__name__)


def _layout(tensor):
    steps = zip(tensor.stride(), tensor.shape, strict=True)
    return tensor.dtype, tuple(stride for stride, size in steps if size > 1)


def _is_cuda(value):
    return isinstance(value, torch.device) and value.type == "cuda"


@cache
def _has_kernel(func, key):
    return torch._C._dispatch_has_kernel_for_dispatch_key(func.name(), key)


def _dispatch(func, args, kwargs):
    if func is torch.ops.prim.device.default:
        return CUDA if isinstance(args[0], Gpu) else CPU
    op, leaves = func.overloadpacket, _leaves((*args, *kwargs.values()))
    from_gpu, asked = any(isinstance(leaf, Gpu) for leaf in leaves), kwargs.get("device")
    to_gpu = torch.device(asked).type == "cuda" if asked is not None else from_gpu
    if not (from_gpu or any(map(_is_cuda, leaves))):
        return func(*args, **kwargs)
    if op in (aten._use_cudnn_ctc_loss, aten._use_miopen_ctc_loss):
        return False
    if op is aten._has_compatible_shallow_copy_type:
        return all(isinstance(tensor, Gpu) for tensor in args)
    if _has_kernel(func, "CompositeImplicitAutograd") and not _has_kernel(func, "CPU"):
        with _Dispatch():  # inference mode hands these over whole
            return func._op_dk(torch._C.DispatchKey.CompositeImplicitAutograd, *args, **kwargs)
    if op in _FUSED_CELLS:
        with _Dispatch():
            return _FUSED_CELLS[op](*args, **kwargs)
    if op is aten._to_copy or op is aten.copy_:
        source = args[op is aten.copy_]
        to_gpu = isinstance(args[0], Gpu) if op is aten.copy_ else to_gpu
        is_queued = to_gpu and (kwargs.get("non_blocking") or args[2:] == (True,))
        if isinstance(source, Gpu) != to_gpu and not is_queued:
            _wait("blocking copy to device" if to_gpu else "copy to host")
    elif from_gpu:
        _check(func, args, kwargs)
    return _compute(func, args, kwargs, to_gpu)


def _compute(func, args, kwargs, to_gpu):
    op, originals = func.overloadpacket, {}

    def unwrap(value):
        if isinstance(value, Gpu):
            originals[id(plain := _on_host(value))] = value
            return plain
        return CPU if _is_cuda(value) else value

    def wrap(value):
        if not isinstance(value, torch.Tensor):
            return value
        if id(value) in originals and func._schema.is_mutable:
            return originals[id(value)]
        if not to_gpu:
            return value
        if func.is_view and not args[0].is_inference():
            with torch.inference_mode(False):
                return _on_gpu(_on_host(value))
        return _on_gpu(value)

    plain_args = _map(unwrap, args)
    plain_kwargs = {name: _map(unwrap, value) for name, value in kwargs.items()}
    if op in (aten._softmax, aten._log_softmax) and args[2]:  # half_to_float is CUDA's alone
        plain_args = plain_args[0].float(), args[1], False
    if op in (aten._softmax_backward_data, aten._log_softmax_backward_data):
        return _on_gpu(func(*plain_args[:3], args[0].dtype).to(args[3]))
    with torch._C._DisableAutocast():
        result = func(*plain_args, **plain_kwargs)
    if op is aten._pack_padded_sequence:
        return _on_gpu(result[0]), result[1]
    if torch.Tag.inplace_view in func.tags:
        with torch._C._DisableTorchDispatch():
            args[0].data = _on_gpu(result)
        return args[0]
    return _map(wrap, result)


def _lstm_cell(x, h, c, input_bias=None, hidden_bias=None):
    i, f, g, o = (x + h + input_bias + hidden_bias).chunk(4, 1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return o.sigmoid() * c.tanh(), c, c.detach()


def _gru_cell(x, h, old, input_bias=None, hidden_bias=None):
    (xr, xz, xn), (hr, hz, hn) = (x + input_bias).chunk(3, 1), (h + hidden_bias).chunk(3, 1)
    new = (xn + (xr + hr).sigmoid() * hn).tanh()
    return new + (xz + hz).sigmoid() * (old - new), new.detach()


_FUSED_CELLS = {aten._thnn_fused_lstm_cell: _lstm_cell, aten._thnn_fused_gru_cell: _gru_cell}
_LIBRARY = torch.library.Library("aten", "IMPL")


class _Dispatch(TorchDispatchMode):
    _should_skip_dynamo = classmethod(lambda cls: False)  # nothing here is compiled

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        return _dispatch(func, args, kwargs or {})


def _apply(module, change, recurse=True):
    """Module._apply as on a real GPU: parameters keep their identity, and buffers are replaced."""
    for child in module.children() if recurse else ():
        child._apply(change)
    for parameter in module.parameters(recurse=False):
        with torch.no_grad():
            moved = change(parameter)
        if isinstance(moved, Gpu) == isinstance(parameter, Gpu):
            parameter.data = moved
        else:
            moved = moved.detach().requires_grad_(parameter.requires_grad)
            parameter.__class__, moved.__class__ = moved.__class__, parameter.__class__
            torch._C._swap_tensor_impl(parameter, moved)
            parameter._is_param = True
    for name, buffer in module._buffers.items():
        module._buffers[name] = buffer if buffer is None else change(buffer)
    return module


_HostGenerator = torch.Generator


class _Generator(_HostGenerator):
    device = CUDA

    def __new__(cls, device="cpu"):
        return _HostGenerator() if torch.device(device).type == "cpu" else super().__new__(cls)

    def __init__(self, device="cpu"): ...


def install():
    """For the rest of the process."""
    __import__("torch._dynamo")  # before the patches below, which confuse its tables
    torch._C._set_only_lift_cpu_tensors(True)
    torch.autograd.set_multithreading_enabled(False)
    torch.nn.Module._apply = _apply
    torch.Generator = _Generator
    torch.Tensor.pin_memory = lambda tensor: tensor
    torch._C._scatter = lambda tensor, *_: [tensor.cuda()]  # for data_parallel, to one device
    torch.backends.cudnn.is_acceptable = lambda tensor: False
    torch.cuda.amp.common.amp_definitely_not_available = lambda: False
    answers = {
        **dict.fromkeys(("_lazy_init", "set_device", "set_rng_state", "synchronize")),
        "is_available": True,
        "is_bf16_supported": True,
        "is_current_stream_capturing": False,
        "device_count": 1,
        "current_device": 0,
        "get_arch_list": ["sm_75", "sm_80", "sm_90"],
        "get_device_properties": PROPERTIES,
        "get_rng_state": torch.zeros(16, dtype=torch.uint8),
    }
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for op, cell in _FUSED_CELLS.items():
            _LIBRARY.impl(op.default, cell, "AutogradCUDA")
    _Dispatch().__enter__()

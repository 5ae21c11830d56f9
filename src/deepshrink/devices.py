"""Where arrays live: in NumPy, or in the user's torch, which is imported only when asked for."""

import re
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from deepshrink.errors import InputError

Array = Any  # NumPy's or torch's
_DEVICE_BLOCK_CELLS = 2**25


def check_device(device: object) -> None:
    """Refuse all but "cpu" (NumPy), a "cuda" or "cuda:N" that exists, and "torch" (on the CPU)."""
    if not (isinstance(device, str) and re.fullmatch("cpu|torch|cuda(:(0|[1-9][0-9]*))?", device)):
        raise InputError(
            "device must be 'cpu', 'cuda', a numbered GPU such as 'cuda:1', or 'torch' (the GPU's "
            f"code, run on the CPU); got {device!r}."
        )
    if device == "cpu":
        return
    try:
        torch = import_module("torch")
        import_module("array_api_compat")
    except ImportError as error:
        raise InputError(
            f"The device {device!r} needs torch and array-api-compat. Install the torch that suits "
            "your GPU, and then the extra: pip install 'deepshrink[gpu]'."
        ) from error
    if device == "torch":
        return
    n_gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not n_gpus:
        cause = "finds no GPU" if torch.backends.cuda.is_built() else "was built without CUDA"
        raise InputError(
            f"The device {device!r} is not available: torch {torch.__version__} {cause}. "
            "Use the device 'cpu', or a CUDA build of torch on a machine with a GPU."
        )
    if int(device.partition(":")[2] or 0) >= n_gpus:
        raise InputError(
            f"The device {device!r} is not available: the last GPU here is 'cuda:{n_gpus - 1}'."
        )


def namespace(array: Array) -> Any:
    """The array API's functions for this array."""
    return import_module("array_api_compat.torch") if is_tensor(array) else np


def is_tensor(array: Array) -> bool:
    return hasattr(type(array), "is_cuda")


def device_of(array: Array) -> str:
    if not is_tensor(array):
        return "cpu"
    return "torch" if array.device.type == "cpu" else str(array.device)


def block_cells(array: Array, in_cache: int) -> int:
    """How much to work on at a time: what fits a CPU's cache would leave a GPU waiting for work."""
    return _DEVICE_BLOCK_CELLS if is_tensor(array) else in_cache


def send(array: Array, device: str) -> Array:
    """A dense copy on the device. For "cpu", or if it is there already, the array itself."""
    if device == "cpu" or is_tensor(array):
        return array
    if sparse.issparse(array):
        array = array.toarray()
    if array.dtype.char not in "?bBhilqefd" or not array.dtype.isnative:  # torch lacks the type
        array = array.astype(np.float64)
    if any(stride < 0 or stride % array.itemsize for stride in array.strides):
        array = array.copy()
    place = "cpu" if device == "torch" else device
    return import_module("array_api_compat.torch").asarray(array, device=place, copy=True)


def fetch(array: Array) -> np.ndarray:
    """The array in NumPy. This waits for the device, so it is kept out of loops of small steps."""
    return array.cpu().numpy() if is_tensor(array) else array

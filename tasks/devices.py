"""Where a task runs, and in what precision."""

import torch

from ..proto.errors import BractError


def find_device(name: str) -> torch.device:
    gpus = [] if name == "cpu" else [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    known = ["cpu", *gpus, *(["cuda"] if gpus else [])]
    if name != "auto" and name not in known:
        raise BractError(f"There is no device {name!r} here.", f"Choose from: auto, {', '.join(known)}.")
    return torch.device(known[-1] if name == "auto" else name)


def fast_dtype(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that the device has instructions for, if any."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    capabilities = torch.cpu.get_capabilities()
    return torch.bfloat16 if capabilities.get("avx512_bf16") or capabilities.get("amx_bf16") else None

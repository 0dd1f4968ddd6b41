"""torchvision's networks under torchvision's keys, and their pretrained weights."""

import pickle
import re
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn
from torchvision import models

from ...proto.errors import BractError
from .options import Backbone, VisionOptions

_DEFAULT_WEIGHTS: dict[Backbone, str] = {
    "resnet18": "timm/resnet18.a1_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "vgg19": "timm/vgg19.tv_in1k",
}
_FILES = (".safetensors", ".pth", ".pt", ".bin")
_VGG_ENDS = (0, 5, 10, 19, 28, 37)
_VGG_WIDTHS = (64, 128, 256, 512, 512)


def build(options: VisionOptions, home: Path) -> nn.Module:
    """The first `depth` layers, average pooling and a new linear head."""
    depth, classes = options.depth, len(options.classes)
    if options.backbone == "vgg19":  # its own head has 124M parameters, six times the rest
        with torch.device("meta"):
            model = models.vgg19(init_weights=False)
        model.features = model.features[: _VGG_ENDS[depth]].to_empty(device="cpu")
        for layer in model.features:
            if isinstance(layer, nn.Conv2d) and layer.bias is not None:
                nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
                nn.init.zeros_(layer.bias)
        model.avgpool, model.classifier = nn.AdaptiveAvgPool2d(1), nn.Linear(_VGG_WIDTHS[depth - 1], classes)
    else:
        model = models.get_model(options.backbone)
        for number in range(depth, 5):
            setattr(model, f"layer{number}", nn.Identity())
        model.fc = nn.Linear(model.fc.in_features >> (5 - depth) if depth > 1 else model.conv1.out_channels, classes)
    if (name := options.weights or _DEFAULT_WEIGHTS[options.backbone]) != "none":
        _load(model, _weights(name, home), name, options.backbone)
    for layer in frozen_layers(model, options.frozen):
        layer.requires_grad_(False)
    built: nn.Module = model.to(memory_format=torch.channels_last)
    return built


def frozen_layers(model: nn.Module, count: int) -> list[nn.Module]:
    """A ResNet's five layers are its stem and its stages; VGG's are the blocks between its poolings."""
    if isinstance(model, models.VGG):
        return list(model.features[: _VGG_ENDS[count]])
    names = ["conv1", "bn1", *(f"layer{number}" for number in range(1, count))] if count else []
    return [model.get_submodule(name) for name in names]


def _load(model: nn.Module, weights: dict[str, Tensor], name: str, backbone: str) -> None:
    state = model.state_dict()
    for key, tensor in state.items():
        if not key.startswith(("fc.", "classifier.")) and tensor.is_floating_point():
            if not isinstance(given := weights.get(key), Tensor) or given.shape != tensor.shape:
                raise BractError(
                    f"The weights {name} do not fit torchvision's {backbone}: {key!r} is missing or of another shape.",
                    "Give that network's weights in task.weights, or change task.backbone.",
                )
            tensor.copy_(given)


def _weights(name: str, home: Path) -> dict[str, Tensor]:
    path = home / Path(name).expanduser() if name.lower().endswith(_FILES) else _download(name)
    try:
        if path.suffix.lower() == ".safetensors":
            return safetensors.torch.load_file(path)
        weights = torch.load(path, "cpu", weights_only=True)
    except FileNotFoundError:
        raise BractError(f"There is no file {path}.", "Correct task.weights.") from None
    except (OSError, EOFError, RuntimeError, safetensors.SafetensorError, pickle.UnpicklingError):
        weights = None
    if not isinstance(weights, dict):
        raise BractError(f"{path} is not a file of plain weights.", "Save the network's state_dict(), and give that.")
    return weights


def _download(name: str) -> Path:
    """Only safetensors, which hold no code. What is in the cache is not asked for again."""
    import huggingface_hub

    if not re.fullmatch(r"[\w.-]+/[\w.-]+", name):
        raise BractError(
            f"task.weights is {name!r:.80}, which is neither a hub's name nor a file's.",
            f'Give one like "timm/resnet18.a1_in1k", a file ending in {", ".join(_FILES)}, or "none".',
        )
    try:
        cached = huggingface_hub.try_to_load_from_cache(name, "model.safetensors")
        return Path(cached if isinstance(cached, str) else huggingface_hub.hf_hub_download(name, "model.safetensors"))
    except Exception as error:  # the hub's client raises those of whichever HTTP library it has
        reason = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise BractError(
            f"Cannot get the weights {name} from Hugging Face: {reason:.200}.",
            "Check the name and the connection, or set task.weights to a file.",
        ) from None

#!/usr/bin/env python3
"""Export small models of many architectures from PyTorch, with both its exporters: onnx_architectures.py FOLDER [NAME...]

Each gets a folder with `model.onnx`, and with `inputs.safetensors` and ONNX Runtime's `outputs.safetensors`, for other sizes than
it was exported with. `gradients.safetensors` has PyTorch's gradients of the mean square of the first output. Unless names are given,
the published all-MiniLM-L6-v2 gets a folder too.
"""

import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import transformers as hub
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file
from torch import Tensor, nn

Named = dict[str, Tensor]
SMALL: dict[str, Any] = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4}


@dataclass
class Architecture:
    network: nn.Module
    # Inputs for a batch and a length. The axes that those change are exported as dynamic.
    inputs: Callable[[int, int], Named]
    call: Callable[..., list[Tensor]]


class Exported(nn.Module):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.network, self.call = architecture.network, architecture.call

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.call(self.network, *inputs))


def tokens(batch: int, length: int) -> Named:
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[0, -2:] = 0
    return {"input_ids": torch.randint(3, 99, (batch, length)), "attention_mask": mask}


def images(batch: int, _: int) -> Named:
    return {"pixel_values": torch.randn(batch, 3, 32, 32)}


def encoder(config: Any, inputs: Callable[[int, int], Named]) -> Architecture:
    names = list(inputs(2, 5))
    return Architecture(hub.AutoModel.from_config(config), inputs, lambda net, *x: [net(**dict(zip(names, x)))[0]])


def decoder(config: Any) -> Architecture:
    layers = range(config.num_hidden_layers)
    heads, width = config.num_key_value_heads, config.hidden_size // config.num_attention_heads

    def inputs(batch: int, length: int) -> Named:
        past = {f"past.{index}": torch.randn(batch, heads, length + 1, width) for index in range(2 * len(layers))}
        mask = torch.ones(batch, 2 * length + 1, dtype=torch.int64)
        mask[0, :2] = 0
        positions = torch.arange(length + 1, 2 * length + 1).repeat(batch, 1)
        return tokens(batch, length) | {"attention_mask": mask, "position_ids": positions} | past

    def call(net: nn.Module, ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> list[Tensor]:
        cache: Any = hub.DynamicCache()
        for layer in layers:
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = net(ids, attention_mask=mask, position_ids=positions, past_key_values=cache).logits
        return [logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))]

    return Architecture(hub.AutoModelForCausalLM.from_config(config), inputs, call)


def whisper() -> Architecture:
    sizes: dict[str, Any] = {
        f"{side}_{name}": size
        for side in ("encoder", "decoder")
        for name, size in [("layers", 1), ("attention_heads", 4)]
    }
    special: dict[str, Any] = {f"{name}_token_id": 1 for name in ("pad", "bos", "eos", "decoder_start")}
    config = hub.WhisperConfig(vocab_size=99, d_model=32, num_mel_bins=8, max_source_positions=20, **sizes, **special)
    return Architecture(
        hub.AutoModel.from_config(config),
        lambda batch, length: {"features": torch.randn(batch, 8, 40)} | tokens(batch, length),
        lambda net, features, ids, mask: [
            net(features, decoder_input_ids=ids, decoder_attention_mask=mask, use_cache=False)[0]
        ],
    )


def recurrent() -> Architecture:
    def call(net: Any, x: Tensor) -> list[Tensor]:
        states, (hidden, cell) = net["lstm"](x)
        return [net["head"](net["gru"](states)[0]), hidden, cell]

    lstm = nn.LSTM(6, 12, num_layers=2, bidirectional=True, batch_first=True)
    network = nn.ModuleDict({"lstm": lstm, "gru": nn.GRU(24, 10, batch_first=True), "head": nn.Linear(10, 1)})
    return Architecture(network, lambda batch, _: {"x": torch.randn(batch, 7, 6)}, call)


def segmenter() -> Architecture:
    down = [nn.Conv2d(3, 8, 3, 2, 1), nn.GroupNorm(2, 8), nn.SiLU(), nn.AvgPool2d(2), nn.InstanceNorm2d(8, affine=True)]
    up = [nn.Upsample(scale_factor=2), nn.ConvTranspose2d(8, 8, 4, 2, 1), nn.PReLU(), nn.PixelShuffle(2)]
    last = [
        nn.ReflectionPad2d(1),
        nn.Upsample((21, 90), mode="bicubic"),
        nn.Upsample(scale_factor=1.5, mode="bilinear"),
    ]
    return Architecture(nn.Sequential(*down, *up, *last), images, lambda net, x: [net(x)])


ARCHITECTURES: dict[str, Callable[[], Architecture]] = {
    "bert": lambda: encoder(hub.BertConfig(vocab_size=99, **SMALL), tokens),
    "mpnet": lambda: encoder(hub.MPNetConfig(vocab_size=99, **SMALL), tokens),
    "llama": lambda: decoder(hub.LlamaConfig(vocab_size=99, num_key_value_heads=2, **SMALL)),
    "resnet": lambda: encoder(hub.ResNetConfig(embedding_size=8, hidden_sizes=[16, 32], depths=[1, 2]), images),
    "convnext": lambda: encoder(hub.ConvNextConfig(num_stages=2, hidden_sizes=[8, 16], depths=[1, 1]), images),
    "vit": lambda: encoder(hub.ViTConfig(image_size=32, patch_size=8, **SMALL), images),
    "whisper": whisper,
    "recurrent": recurrent,
    "segmenter": segmenter,
}


def export(architecture: Architecture, path: Path, is_dynamo: bool) -> None:
    example, other = architecture.inputs(2, 5), architecture.inputs(3, 9)
    varying = {
        name: [axis for axis, size in enumerate(x.shape) if size != other[name].shape[axis]]
        for name, x in example.items()
    }
    options: dict[str, Any] = {"opset_version": 14, "dynamic_axes": varying}
    if is_dynamo:
        options = {"dynamic_shapes": (tuple(dict.fromkeys(axes, torch.export.Dim.AUTO) for axes in varying.values()),)}
    model = Exported(architecture).eval()
    torch.onnx.export(
        model, tuple(example.values()), path, input_names=list(example), dynamo=is_dynamo, verbose=False, **options
    )


def record_outputs(inputs: Named, folder: Path) -> None:
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    results = session.run(None, {name: x.numpy() for name, x in inputs.items()})
    save_file(inputs, folder / "inputs.safetensors")
    save_file(
        {port.name: torch.from_numpy(y) for port, y in zip(session.get_outputs(), results)},
        folder / "outputs.safetensors",
    )


def record_gradients(architecture: Architecture, inputs: Named, folder: Path) -> None:
    model = Exported(architecture).eval()
    model.zero_grad()
    model(*inputs.values())[0].square().mean().backward()
    gradients = {name: p.grad.contiguous() for name, p in model.named_parameters() if p.grad is not None}
    save_file(gradients, folder / "gradients.safetensors")


def main(destination: str, *chosen: str) -> None:
    warnings.simplefilter("ignore")
    for name in chosen or ARCHITECTURES:
        torch.manual_seed(0)
        architecture = ARCHITECTURES[name]()
        # Biases start as zeros and scales as ones, which would hide their mistakes, and which exporters merge.
        for parameter in architecture.network.parameters():
            parameter.data += torch.randn_like(parameter) * 0.05
        for exporter in ("script", "dynamo"):
            folder = Path(destination) / f"{name}-{exporter}"
            folder.mkdir(parents=True, exist_ok=True)
            export(architecture, folder / "model.onnx", exporter == "dynamo")
            inputs = architecture.inputs(3, 9)
            record_outputs(inputs, folder)
            record_gradients(architecture, inputs, folder)
    if not chosen:
        folder = Path(destination) / "minilm"
        folder.mkdir()
        (folder / "model.onnx").symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
        record_outputs(tokens(2, 40) | {"token_type_ids": torch.zeros(2, 40, dtype=torch.int64)}, folder)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])

"""The ONNX models that both sides of `race.py --models` load: the published MiniLM, and others with random weights."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers as hub
from huggingface_hub import hf_hub_download
from safetensors.torch import save_file

sys.path.append(str(Path(__file__).resolve().parent.parent / "scripts"))
from onnx_architectures import Architecture, Named, decoder, encoder, export, tokens


def photos(batch: int, _: int) -> Named:
    return {"pixel_values": torch.randn(batch, 3, 224, 224)}


def whisper_encoder() -> Architecture:
    network = hub.WhisperModel(hub.WhisperConfig()).encoder
    return Architecture(
        network, lambda batch, _: {"features": torch.randn(batch, 80, 3000)}, lambda net, x: [net(x)[0]]
    )


def lstm() -> Architecture:
    network = torch.nn.LSTM(128, 256, num_layers=2, batch_first=True)
    return Architecture(network, lambda batch, _: {"x": torch.randn(batch, 100, 128)}, lambda net, x: [net(x)[0]])


VIT_SMALL: dict[str, Any] = {"hidden_size": 384, "num_attention_heads": 6, "intermediate_size": 1536}
SMOLLM: dict[str, Any] = {
    "hidden_size": 576,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "intermediate_size": 1536,
}

# The architecture, whether PyTorch's newer exporter writes it, and the batch and length of its inputs.
EXPORTED: dict[str, tuple[Callable[[], Architecture], bool, int, int]] = {
    "distilbert": (lambda: encoder(hub.DistilBertConfig(), tokens), False, 1, 128),
    "llama": (lambda: decoder(hub.LlamaConfig(num_hidden_layers=8, **SMOLLM)), True, 1, 63),
    "resnet50": (lambda: encoder(hub.ResNetConfig(), photos), False, 1, 0),
    "mobilenet": (lambda: encoder(hub.MobileNetV2Config(tf_padding=False, initializer_range=0.2), photos), True, 1, 0),
    "convnext": (lambda: encoder(hub.ConvNextConfig(), photos), False, 1, 0),
    "vit": (lambda: encoder(hub.ViTConfig(**VIT_SMALL), photos), True, 1, 0),
    "whisper": (whisper_encoder, True, 1, 0),
    "lstm": (lstm, False, 8, 0),
}


def prepared(name: str) -> Path:
    """A folder with `model.onnx` and `inputs.safetensors`, which is made on first use."""
    folder = Path(sys.prefix) / f"onnx-{name}"
    if (folder / "inputs.safetensors").exists():
        return folder
    folder.mkdir(exist_ok=True)
    torch.manual_seed(0)
    if name.startswith("minilm"):
        (folder / "model.onnx").symlink_to(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
        inputs = tokens(*map(int, name.removeprefix("minilm").split("x")))
        inputs["token_type_ids"] = torch.zeros_like(inputs["input_ids"])
    else:
        make, is_dynamo, batch, length = EXPORTED[name]
        architecture = make()
        export(architecture, folder / "model.onnx", is_dynamo)
        inputs = architecture.inputs(batch, length)
    if name == "llama":
        # One new token, after the cache.
        inputs |= {key: inputs[key][:, :1].clone() for key in ("input_ids", "position_ids")}
        inputs["attention_mask"] = inputs["attention_mask"][:, : inputs["past.0"].shape[2] + 1].clone()
    save_file(inputs, folder / "inputs.safetensors")
    return folder

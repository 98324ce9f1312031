"""The peers' side of `race.py --models`: models_peers.py PEER WORKLOAD. benches/models describes the workloads."""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
from common import fill, indices, report
from huggingface_hub import hf_hub_download
from imported import prepared
from safetensors.torch import load_file
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

LANGUAGE = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The three laws of motion that Newton published in 1687 say that"
DECODED = 64
PREFILLED = 128
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
CONVOLUTIONS = {
    "stem": ([8, 3, 224, 224], [([64, 3, 7, 7], 2)]),
    "depthwise": ([8, 144, 56, 56], [([144, 1, 3, 3], 1)]),
    "wide": ([1, 384, 14, 14], [([384, 1, 7, 7], 1)]),
    "mobile": ([8, 24, 56, 56], [([144, 24, 1, 1], 1), ([144, 1, 3, 3], 2), ([32, 144, 1, 1], 1)]),
}


def squared(*results: object) -> float:
    arrays = (result.double().numpy() if isinstance(result, torch.Tensor) else result for result in results)
    return float(sum(np.square(np.asarray(array, np.float64)).sum() for array in arrays))


def decode(peer: str, workload: str, width: str) -> None:
    model = AutoModelForCausalLM.from_pretrained(LANGUAGE, dtype=DTYPES[width])
    prompt = AutoTokenizer.from_pretrained(LANGUAGE)(PROMPT, return_tensors="pt").input_ids
    seconds = []
    for _ in range(2):
        tokens, cache, text = prompt, None, []
        for _ in range(DECODED):
            start = time.perf_counter()
            result = model(tokens, past_key_values=cache, use_cache=True, logits_to_keep=1)
            tokens, cache = result.logits.argmax(-1), result.past_key_values
            text.append(int(tokens))
            seconds.append(time.perf_counter() - start)
    row = {"peer": peer, "workload": workload, "first_ms": seconds[1] * 1e3, "tokens": text}
    print(json.dumps(row | {"median_us": float(np.median(seconds[DECODED:])) * 1e6}))


def prefill(peer: str, workload: str, width: str) -> None:
    model = AutoModelForCausalLM.from_pretrained(LANGUAGE, dtype=DTYPES[width])
    tokens = torch.from_numpy(indices(1, 49_152, 1, PREFILLED)).long()
    report(peer, workload, lambda: model(tokens, use_cache=True, logits_to_keep=1).logits, squared)


def session(path: str | Path) -> Callable[..., Any]:
    """With ONNX Runtime's defaults, which are all its optimisations and a thread for each core."""
    run = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"]).run
    return lambda **inputs: run(None, inputs)[0]


def minilm(peer: str, workload: str, size: str) -> None:
    tokens = indices(1, 30_522, *map(int, size.split("x"))).astype(np.int64)
    inputs = {"input_ids": tokens, "attention_mask": np.ones_like(tokens), "token_type_ids": np.zeros_like(tokens)}
    if peer == "onnxruntime":
        run = session(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
        report(peer, workload, lambda: run(**inputs), squared)
    else:
        model = AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False)
        tensors = {name: torch.from_numpy(array) for name, array in inputs.items()}
        report(peer, workload, lambda: model(**tensors).last_hidden_state, squared)


class ResNet18(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tensors = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def normed(self, x: torch.Tensor, conv: str, norm: str, stride: int) -> torch.Tensor:
        kernel = self.tensors[f"{conv}.weight"]
        names = ("running_mean", "running_var", "weight", "bias")
        mean, variance, scale, bias = (self.tensors[f"{norm}.{name}"] for name in names)
        return F.batch_norm(
            F.conv2d(x, kernel, stride=stride, padding=kernel.shape[-1] // 2), mean, variance, scale, bias
        )

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        x = F.max_pool2d(self.normed(images, "conv1", "bn1", 2).relu(), 3, 2, 1)
        for index in range(8):
            block = f"layer{index // 2 + 1}.{index % 2}"
            stride = 2 if index in (2, 4, 6) else 1
            skipped = self.normed(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if stride == 2 else x
            x = self.normed(x, f"{block}.conv1", f"{block}.bn1", stride).relu()
            x = (self.normed(x, f"{block}.conv2", f"{block}.bn2", 1) + skipped).relu()
        return F.linear(F.adaptive_avg_pool2d(x, 1).flatten(1), self.tensors["fc.weight"], self.tensors["fc.bias"])


def on_images(peer: str, workload: str, model: torch.nn.Module, images: np.ndarray) -> None:
    if peer == "onnxruntime":
        path = Path(sys.prefix) / f"{workload}.onnx"
        if not path.exists():
            torch.onnx.export(model, (torch.from_numpy(images),), path, input_names=["images"], external_data=False)
        run = session(path)
        report(peer, workload, lambda: run(images=images), squared)
    else:
        report(peer, workload, lambda: model(torch.from_numpy(images)), squared)


def resnet18(peer: str, workload: str, batch: str) -> None:
    on_images(peer, workload, ResNet18().eval(), fill(1, 1, int(batch), 3, 224, 224))


def conv(peer: str, workload: str, name: str) -> None:
    images, layers = CONVOLUTIONS[name]
    model = torch.nn.Sequential()
    channels = images[1]
    for tag, (shape, stride) in enumerate(layers, 1):
        outputs, inputs, size, _ = shape
        layer = torch.nn.Conv2d(channels, outputs, size, stride, size // 2, groups=channels // inputs, bias=False)
        layer.weight.copy_(torch.from_numpy(fill(tag, 0.2, *shape)))
        model.extend([layer, torch.nn.ReLU()])
        channels = outputs
    on_images(peer, workload, model.eval(), fill(0, 1, *images))


def attention(peer: str, workload: str, direction: str) -> None:
    qkv = [torch.from_numpy(fill(tag, 2, 1, 9, 4096, 64)).requires_grad_() for tag in (1, 2, 3)]

    def call() -> tuple[torch.Tensor, ...]:
        with torch.set_grad_enabled(direction == "backward"):
            result = F.scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], is_causal=True)
            return torch.autograd.grad(result.square().sum(), qkv) if direction == "backward" else (result,)

    report(peer, workload, call, lambda results: squared(*results))


def onnx(peer: str, workload: str, name: str) -> None:
    folder = prepared(name)
    run = session(folder / "model.onnx")
    inputs = {key: tensor.numpy() for key, tensor in load_file(folder / "inputs.safetensors").items()}
    report(peer, workload, lambda: run(**inputs), squared)


def main() -> None:
    peer, workload = sys.argv[1:]
    kind, variant = workload.split("-")
    runs = {run.__name__: run for run in (decode, prefill, minilm, resnet18, conv, attention, onnx)}
    with torch.no_grad():
        runs[kind](peer, workload, variant)


if __name__ == "__main__":
    main()

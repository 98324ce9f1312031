"""Record what PyTorch's layers, losses and optimizers compute, for the tests to compare with.

Run it from the project's root, with `torch`, `transformers` and `safetensors` installed.
"""

from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor, nn, optim
from torch.nn import functional
from torch.optim import lr_scheduler
from transformers import LlamaConfig, TopKLogitsWarper, TopPLogitsWarper
from transformers.models.gptj import modeling_gptj
from transformers.models.llama import modeling_llama

Values = dict[str, Tensor]
Cases = Iterator[tuple[str, Values]]

DESTINATION = Path("tests/suite/stored/pytorch.safetensors")
STEPS = 10

OPTIMIZERS: dict[str, Callable[[list[Tensor]], optim.Optimizer]] = {
    "sgd": lambda p: optim.SGD(p, lr=0.05),
    "momentum": lambda p: optim.SGD(p, lr=0.05, momentum=0.9, weight_decay=0.01),
    "nesterov": lambda p: optim.SGD(p, lr=0.05, momentum=0.8, nesterov=True),
    "adam": lambda p: optim.Adam(p, lr=0.05),
    "adam_tuned": lambda p: optim.Adam(p, lr=0.05, betas=(0.5, 0.9), eps=1e-2, weight_decay=0.1),
    "adamw": lambda p: optim.AdamW(p, lr=0.05, weight_decay=0.1),
    "adamw_matrices": lambda p: optim.AdamW(
        [
            {"params": p[:1], "weight_decay": 0.1},
            {"params": p[1:], "weight_decay": 0.0},
        ],
        lr=0.05,
    ),
    "clipped": lambda p: optim.SGD(p, lr=0.05),
}

SCHEDULES: dict[str, Callable[[optim.Optimizer], lr_scheduler.LRScheduler]] = {
    "warmup": lambda o: lr_scheduler.LinearLR(o, start_factor=1 / 4, total_iters=3),
    "linear": lambda o: lr_scheduler.LinearLR(o, start_factor=1, end_factor=0.2, total_iters=6),
    "cosine": lambda o: lr_scheduler.CosineAnnealingLR(o, T_max=STEPS, eta_min=0.1),
    "exponential": lambda o: lr_scheduler.ExponentialLR(o, gamma=0.5 ** (1 / 3)),
    "step": lambda o: lr_scheduler.StepLR(o, step_size=3, gamma=0.5),
}


def optimizers() -> Cases:
    """Yield a small regression problem, and its parameters after each optimizer's ten steps."""
    start = {"weight": torch.randn(3, 2), "bias": torch.randn(2)}
    x, y = torch.randn(5, 3), torch.randn(5, 2)
    yield "problem", {**start, "x": x, "y": y}
    for name, make in OPTIMIZERS.items():
        weight, bias = (value.clone().requires_grad_() for value in start.values())
        optimizer = make([weight, bias])
        for _ in range(STEPS):
            optimizer.zero_grad()
            torch.autograd.backward(functional.mse_loss(x @ weight + bias, y))
            if name == "clipped":
                nn.utils.clip_grad_norm_([weight, bias], 1.0)
            optimizer.step()
        yield name, {"weight": weight, "bias": bias}


def schedules() -> Cases:
    """Yield each schedule's factor at the first ten steps."""
    for name, make in SCHEDULES.items():
        optimizer = optim.SGD([torch.zeros(1)], lr=1.0)
        schedule, factors = make(optimizer), []
        for _ in range(STEPS):
            factors.append(schedule.get_last_lr()[0])
            optimizer.step()
            schedule.step()
        yield "schedule", {name: torch.tensor(factors)}


def randomized(module: nn.Module) -> Values:
    """Replace a module's parameters with random ones, since ones and zeros would hide mistakes."""
    for parameter in module.parameters():
        nn.init.normal_(parameter, std=0.5)
    return dict(module.named_parameters())


def layers() -> Cases:
    """Yield the parameters, input and output of each layer that maps one tensor to another."""
    batch_norm = nn.BatchNorm2d(4)
    modules = {
        "linear": nn.Linear(6, 3),
        "conv": nn.Conv2d(4, 6, (3, 2), stride=2, padding=1, groups=2),
        "conv_transpose": nn.ConvTranspose2d(4, 6, (3, 2), stride=2, padding=1, groups=2),
        "layer_norm": nn.LayerNorm(6),
        "rms_norm": nn.RMSNorm(6, eps=1e-5),
        "group_norm": nn.GroupNorm(2, 4),
        "batch_norm": batch_norm,
    }
    x = torch.randn(2, 4, 3, 6) * 2 + 1
    yield "input", {"x": x}
    for name, module in modules.items():
        yield name, {**randomized(module), "y": module(x)}
    statistics = {name: value for name, value in batch_norm.named_buffers() if "running" in name}
    yield "batch_norm", {**statistics, "evaluated": batch_norm.eval()(x)}


def sequences() -> Cases:
    """Yield attention and the recurrent cells, on a batch of two sequences."""
    x, memory = torch.randn(2, 5, 6), torch.randn(2, 3, 6)
    kept = torch.tensor([[True, True, False], [True, False, False]])
    yield "sequence", {"x": x, "memory": memory, "kept": kept}
    attention = nn.MultiheadAttention(6, 2, batch_first=True)
    yield "attention", randomized(attention)
    future = torch.ones(5, 5, dtype=torch.bool).triu(1)
    yield "attention", {"full": attention(x, x, x)[0]}
    yield "attention", {"causal": attention(x, x, x, attn_mask=future)[0]}
    yield (
        "attention",
        {"cross": attention(x, memory, memory, key_padding_mask=~kept)[0]},
    )
    gru, lstm = nn.GRU(6, 4, batch_first=True), nn.LSTM(6, 4, batch_first=True)
    yield "gru", {**randomized(gru), "y": gru(x)[0]}
    yield "lstm", {**randomized(lstm), "y": lstm(x)[0]}


def losses() -> Cases:
    """Yield each loss for each example, on scores that include extreme ones."""
    scores = torch.randn(4, 5) * torch.tensor([[1.0], [1.0], [3.0], [100.0]])
    labels, targets = torch.tensor([4, -100, 0, 2]), torch.rand(4, 5).softmax(-1)
    yield "loss", {"scores": scores, "labels": labels, "targets": targets}
    computed = {
        "labelled": functional.cross_entropy(scores, labels, reduction="none"),
        "soft": functional.cross_entropy(scores, targets, reduction="none"),
        "binary": functional.binary_cross_entropy_with_logits(scores, targets, reduction="none"),
        "squared": functional.mse_loss(scores, targets, reduction="none"),
        "absolute": functional.l1_loss(scores, targets, reduction="none"),
        "huber": functional.huber_loss(scores, targets, reduction="none", delta=0.7),
    }
    yield "loss", computed


def rotary() -> Cases:
    """Yield Llama's rotation, Llama 3's, and GPT-J's of the first half of each head."""
    x = torch.randn(2, 3, 4, 8)
    positions = torch.tensor([[0, 1, 2, 3], [9, 5, 17, 30]])
    yield "rotary", {"x": x, "positions": positions}
    scaled = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 64}
    for kind, settings in {"default": {}, "llama3": scaled}.items():
        config = LlamaConfig(head_dim=8, rope_parameters={"rope_type": kind, "rope_theta": 100.0, **settings})
        embedding = modeling_llama.LlamaRotaryEmbedding(config)
        y, _ = modeling_llama.apply_rotary_pos_emb(x, x, *embedding(x, positions))
        yield f"rotary.{kind}", {"y": y, "frequencies": embedding.inv_freq}
    sin, cos = modeling_gptj.create_sinusoidal_positions(32, 4)[positions].chunk(2, -1)
    turned = modeling_gptj.apply_rotary_pos_emb(x[..., :4].transpose(1, 2), sin, cos).transpose(1, 2)
    yield "rotary.gptj", {"y": torch.cat([turned, x[..., 4:]], -1)}


def sampling() -> Cases:
    """Yield filtered logits, of which one row has ties and one is masked in part."""
    logits, ids = torch.randn(4, 12) * 2, torch.zeros(4, 0)
    logits[2] = logits[2].round()
    logits[3, ::2] = -torch.inf
    yield "sampling", {"logits": logits}
    yield "sampling", {f"k{k}": TopKLogitsWarper(k)(ids, logits) for k in (1, 4, 8, 50)}
    yield "sampling", {f"p{p}": TopPLogitsWarper(p / 100)(ids, logits) for p in (0, 50, 90, 99)}


def resizing() -> Cases:
    """Yield an image that each mode shrinks along one axis and enlarges along the other, and a gradient."""
    x, cotangent = torch.randn(1, 2, 26, 5).requires_grad_(), torch.randn(1, 2, 6, 12)
    yield "resize", {"x": x, "cotangent": cotangent}
    plain = [(mode, False) for mode in ("nearest", "nearest-exact", "bilinear", "bicubic")]
    for mode, antialias in [*plain, ("bilinear", True), ("bicubic", True)]:
        y = functional.interpolate(x, (6, 12), mode=mode, antialias=antialias)
        (gradient,) = torch.autograd.grad(y, x, cotangent)
        yield f"resize.{mode}{'-antialias' * antialias}", {"y": y, "gradient": gradient}


def main() -> None:
    """Write every case to one file, as `case.name`."""
    torch.manual_seed(0)
    recorded = {
        f"{case}.{name}": value.detach().clone().contiguous()
        for cases in (optimizers, schedules, layers, sequences, losses, rotary, sampling, resizing)
        for case, values in cases()
        for name, value in values.items()
    }
    save_file(recorded, DESTINATION, metadata={"torch": str(torch.__version__)})


if __name__ == "__main__":
    main()

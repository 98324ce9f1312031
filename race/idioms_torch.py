"""The everyday ops and idioms in eager PyTorch: python idioms_torch.py [WORKLOAD...]

Each uses PyTorch's own fused op where there is one, and overwrites its temporaries where that is the habit.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from common import chosen, on_data
from idioms_inputs import IDIOMS
from peer_torch import race
from torch import Tensor


def select_clip(x: Tensor, y: Tensor) -> Tensor:
    z = torch.where(x > 0, x * y, y.add(x, alpha=0.1)).clamp_(-0.5, 0.5)
    return torch.where(z.abs() < 0.25, z * z, z - y).clamp_(-1, 1)


def hash_bucket(x: Tensor) -> Tensor:
    def folded(x: Tensor) -> Tensor:
        return (x >> 16).bitwise_and_(0xFFFF).bitwise_xor_(x)

    # Unsigned words have few ops, so this shifts signed ones and masks off the sign.
    x = folded(x.view(torch.int32)).mul_(0x45D9F3B)
    x = folded(x).mul_(0x45D9F3B)
    return folded(x).bitwise_and_(1023)


def masked_mean(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    mask = (x > 0.2) & (y < 0.5)
    count = mask.count_nonzero()
    return (x * mask).sum() / count, count / x.numel()


def jacobi(source: Tensor) -> Tensor:
    u = source
    for _ in range(10):
        e = F.pad(u, (1, 1, 1, 1))
        u = (e[:-2, 1:-1] + e[2:, 1:-1]).add_(e[1:-1, :-2]).add_(e[1:-1, 2:]).add_(source).mul_(0.25)
    return u


def sobel(image: Tensor) -> Tensor:
    across = image[:, 2:] - image[:, :-2]
    down = image[2:] - image[:-2]
    dx = across[:-2].add(across[1:-1], alpha=2).add_(across[2:])
    dy = down[:, :-2].add(down[:, 1:-1], alpha=2).add_(down[:, 2:])
    return dx.square_().addcmul_(dy, dy).sqrt_()


WORKLOADS: dict[str, Callable[..., Any]] = {
    "image-to-float": lambda x: x.permute(0, 3, 1, 2).contiguous().float().div_(255),
    "small-products": torch.bmm,
    "unit-vectors": lambda x: F.normalize(x, dim=-1),
    "grayscale": lambda image, weights: image @ weights,
    "select-clip": select_clip,
    "tanh-exp-f64": lambda x, y: y.addcmul((x * y).add_(0.5).tanh_(), x.square().neg_().exp_()),
    "gate-bf16": lambda x, y: F.silu(x).mul_(y).add_(x, alpha=0.5),
    "hash": hash_bucket,
    "masked-mean": masked_mean,
    "binary-loss": F.binary_cross_entropy_with_logits,
    "atan2": torch.atan2,
    "lgamma": lambda x: (x * 20).add_(0.1).lgamma_(),
    "pow": lambda x, y: (x + 0.5).pow_(y),
    "sin-cos": lambda angle, radius: (angle.cos().mul_(radius), angle.sin().mul_(radius)),
    "normal": lambda _key: torch.normal(10.0, 0.5, (500, 600)),
    "dropout": lambda x, residual, _key: F.dropout(x, 0.1).add_(residual),
    "jacobi": jacobi,
    "sobel": sobel,
    "max-pool": lambda x: F.max_pool2d(x, 3, stride=2, padding=1),
    "avg-pool": lambda x: F.avg_pool2d(x, 2),
    "vmap-scatter": lambda ids, values: torch.zeros(len(ids), 100).scatter_add_(1, ids, values),
    "segment-sum": lambda ids, rows: torch.zeros(1000, rows.shape[1]).index_add_(0, ids, rows),
    "searchsorted": torch.searchsorted,
    "histogram": lambda x: torch.histc(x, 64, 0, 1),
    "embedding": lambda table, ids: F.embedding(ids, table),
    "take-along-axis": lambda x, ids: x.gather(1, ids),
    # F.one_hot gives 64-bit integers, which would then need a cast.
    "one-hot": lambda ids: torch.zeros(len(ids), 150).scatter_(1, ids[:, None], 1.0),
    "var-columns": lambda x: x.var(0, correction=0),
    "softmax-columns": lambda x: x.softmax(0),
    "logsumexp": lambda x: x.logsumexp(-1),
    "cumsum-rows": lambda x: x.cumsum(1),
    "cumsum-columns": lambda x: x.cumsum(0),
    "argmax": lambda x: x.argmax(-1),
    "layer-norm": lambda x, scale, bias: F.layer_norm(x, x.shape[-1:], scale, bias),
    "cosine": lambda a, b: torch.linalg.vecdot(a, b) / (a.norm(dim=-1) * b.norm(dim=-1)),
    "distances": torch.cdist,
    "transpose": lambda x: x.T.contiguous(),
    "concat": lambda *parts: torch.cat(parts, 1),
    "roll-flip": lambda x: x.roll(17, 0).flip(1),
    "outer": torch.outer,
    "sort": lambda x: x.sort(-1).values,
    "top-k": lambda x: x.topk(10),
}


if __name__ == "__main__":
    for name in chosen(list(WORKLOADS)):
        torch.manual_seed(7)
        race(name, on_data(WORKLOADS[name]), ([], IDIOMS[name]()), index_dtype=torch.int64)

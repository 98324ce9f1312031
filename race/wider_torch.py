"""The wider workloads in PyTorch: python wider_torch.py [--compile] [WORKLOAD...]"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from common import chosen
from peer_torch import maybe_compile, race, train
from torch import Tensor
from wider_inputs import WIDER


def logistic(p: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
    return F.softplus(-y.sign() * (x @ p[0])).mean()


def adam(_: list[Tensor], w: Tensor, g: Tensor, m: Tensor, v: Tensor) -> list[Tensor]:
    m, v = 0.9 * m + 0.1 * g, 0.999 * v.abs() + 0.001 * g**2
    return [w - 0.01 * (m / 0.1) / ((v / 0.001).sqrt() + 1e-8), m, v]


def options(_: list[Tensor], a: Tensor, b: Tensor, c: Tensor) -> list[Tensor]:
    spot, strike, time = a * 10 + 50, b * 10 + 50, c + 1.5
    spread = 0.3 * time.sqrt()
    d = ((spot / strike).log() + 0.065 * time) / spread
    above, below = (0.5 * (1 + torch.erf(z * 0.5**0.5)) for z in (d, d - spread))
    return [spot * above - strike * (-0.02 * time).exp() * below]


def n_body(_: list[Tensor], x: Tensor, mass: Tensor) -> list[Tensor]:
    apart = x[None] - x[:, None]
    pull = mass * ((apart**2).sum(-1) + 0.1).rsqrt() ** 3
    return [(apart * pull[..., None]).sum(1)]


def k_means(_: list[Tensor], x: Tensor, centres: Tensor) -> list[Tensor]:
    members = F.one_hot(((x[:, None] - centres) ** 2).sum(-1).argmin(1), len(centres)).float()
    return [members.T @ x / (members.sum(0)[:, None] + 1)]


def heat(_: list[Tensor], u: Tensor) -> list[Tensor]:
    for _step in range(20):
        e = F.pad(u, (1, 1, 1, 1))
        u = u + 0.1 * (e[:-2, 1:-1] + e[2:, 1:-1] + e[1:-1, :-2] + e[1:-1, 2:] - 4 * u)
    return [u]


def pendulum(p: list[Tensor], pushes: Tensor) -> Tensor:
    angle, speed, angles = torch.tensor(1.0), torch.tensor(0.0), []
    for push in pushes:
        angles.append(angle)
        speed = speed + 0.01 * (push - (2 + p[0][0]) * angle.sin() - p[0][1] ** 2 * speed)
        angle = angle + 0.01 * speed
    return (torch.stack(angles) ** 2).mean()


def lstm(p: list[Tensor], xs: Tensor) -> Tensor:
    hidden, cell, outputs = torch.zeros(16, 96), torch.zeros(16, 96), []
    for x in xs:
        i, f, g, o = (torch.cat([x, hidden], 1) @ p[0] + p[1]).chunk(4, 1)
        cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
        hidden = o.sigmoid() * cell.tanh()
        outputs.append(hidden)
    return (torch.stack(outputs) ** 2).mean()


def rms(x: Tensor) -> Tensor:
    return F.rms_norm(x, x.shape[-1:], eps=1e-5)


def llama(p: list[Tensor], ids: Tensor) -> Tensor:
    x = F.embedding(ids[:, :-1], p[0])
    q, k, v = torch.einsum("btd,sdhe->sbhte", rms(x), p[1])
    mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
    x = x + torch.einsum("bhte,hed->btd", mixed, p[2])
    normed = rms(x)
    x = x + (F.silu(normed @ p[3]) * (normed @ p[4])) @ p[5]
    return F.cross_entropy((rms(x) @ p[0].T).flatten(0, 1), ids[:, 1:].flatten().long())


def resnet(p: list[Tensor], x: Tensor, y: Tensor) -> Tensor:
    def layer(x: Tensor, kernel: Tensor, stride: int) -> Tensor:
        return F.batch_norm(F.conv2d(x, kernel, stride=stride, padding=1), None, None, training=True)

    x = layer(x, p[0], 1).relu()
    x = (x + layer(x, p[1], 1)).relu()
    return F.cross_entropy(layer(x, p[2], 2).relu().mean((2, 3)) @ p[3] + p[4], y.long())


WORKLOADS: dict[str, Callable[..., Any]] = {
    "product": maybe_compile(lambda _, a, b: [a @ b]),
    "logistic": train(logistic),
    "adam": maybe_compile(adam),
    "options": maybe_compile(options),
    "options-f64": maybe_compile(options),
    "n-body": maybe_compile(n_body),
    "k-means": maybe_compile(k_means),
    "heat": maybe_compile(heat),
    "pendulum": train(pendulum),
    "lstm": train(lstm),
    "llama": train(llama),
    "resnet": train(resnet),
}


if __name__ == "__main__":
    for name in chosen(list(WORKLOADS)):
        race(name, WORKLOADS[name], WIDER[name]())

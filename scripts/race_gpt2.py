"""Race the gpt2 example against transformers: greedy decoding of one prompt, in alternating rounds.

Run it from the project's root, with `torch` and `transformers` installed.
"""

import argparse
import re
import statistics
import subprocess
import time

import torch
from transformers import AutoTokenizer, GPT2LMHeadModel
from transformers.generation.streamers import BaseStreamer


class Clock(BaseStreamer):
    """Notes when the prompt, and then each token, arrives."""

    def __init__(self) -> None:
        """Start with no arrivals."""
        self.arrivals: list[float] = []

    def put(self, value: torch.Tensor) -> None:
        """Note one arrival."""
        del value
        self.arrivals.append(time.perf_counter())

    def end(self) -> None:
        """Do nothing: the last arrival is the end."""

    def speed(self) -> float:
        """Return tokens a second from the second token on, which is what the example reports."""
        timed = self.arrivals[2:]
        return (len(timed) - 1) / (timed[-1] - timed[0])


def run_example(command: list[str]) -> tuple[float, str]:
    """Return the example's tokens a second, and its text."""
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    speed = re.search(r"([\d.]+) tokens/s", result.stderr)
    if speed is None:
        raise SystemExit(f"the example reported no speed:\n{result.stderr}")
    return float(speed[1]), result.stdout.removesuffix("\n")


def main() -> None:
    """Print the speeds of each round, and the ratio of their medians."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    parser.add_argument("--prompt", default="The capital of France is")
    parser.add_argument("--tokens", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--binary", help="a built example, in place of `cargo run`")
    args = parser.parse_args()

    cargo = ["cargo", "run", "--quiet", "--release", "--example", "gpt2", "--"]
    command = [args.binary] if args.binary else cargo
    command += ["--model", args.model, "--tokens", str(args.tokens), args.prompt]
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    model = GPT2LMHeadModel.from_pretrained(args.model, dtype=torch.float32)
    inputs = tokenizer(args.prompt, return_tensors="pt")

    ours, theirs = [], []
    for _ in range(args.rounds):
        speed, text = run_example(command)
        clock = Clock()
        ids = model.generate(**inputs, max_new_tokens=args.tokens, do_sample=False, streamer=clock)
        if text != tokenizer.decode(ids[0], skip_special_tokens=True):
            raise SystemExit(f"the texts differ:\n{text}\n{tokenizer.decode(ids[0])}")
        ours.append(speed)
        theirs.append(clock.speed())
        print(f"tracewright {ours[-1]:.1f} tokens/s, transformers {theirs[-1]:.1f} tokens/s")
    print(f"same text; ratio of medians {statistics.median(ours) / statistics.median(theirs):.2f}")


if __name__ == "__main__":
    main()

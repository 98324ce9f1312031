"""Record what `transformers` computes for the models that the `llama` and `embed` examples run.

Run it from the project's root, with `torch` and `transformers` installed. It also writes a tiny random model of each
family that `llama` takes, with the settings that SmolLM2 leaves untested.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

DESTINATION = Path("extras/tests/conformance/recorded")
LANGUAGE = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = "The three laws of motion that Newton published in 1687 say that"
ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
SENTENCES = ["A cat sleeps.", "", "Die Straße führt über 東京, and then on " * 3, "word " * 300]

TINY: dict[str, Any] = {
    "vocab_size": 16,
    "hidden_size": 16,
    "intermediate_size": 24,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 100.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
FAMILIES = {
    "llama": transformers.LlamaConfig(
        **TINY, head_dim=8, attention_bias=True, mlp_bias=True, rope_parameters=LLAMA3_ROPE
    ),
    "mistral": transformers.MistralConfig(
        **TINY, sliding_window=16, rope_parameters={"rope_type": "linear", "rope_theta": 500.0, "factor": 2.0}
    ),
    "qwen2": transformers.Qwen2Config(**TINY, tie_word_embeddings=True),
}


def continuation(model: torch.nn.Module, prompt: list[int], count: int) -> dict[str, Any]:
    """The likeliest tokens after the prompt, and the first 16 logits for the last of them."""
    tokens = list(prompt)
    for _ in range(count):
        logits = model(torch.tensor([tokens])).logits[0, -1]
        tokens.append(int(logits.argmax()))
    return {"prompt": prompt, "greedy": tokens[len(prompt) :], "logits": logits[:16].tolist()}


def tiny(family: str) -> dict[str, Any]:
    model = AutoModelForCausalLM.from_config(FAMILIES[family], dtype=torch.bfloat16)
    for weight in model.parameters():
        weight.normal_(std=0.5)
    folder = DESTINATION / family
    model.save_pretrained(folder, max_shard_size="8KB" if family == "llama" else "1GB")
    (folder / "generation_config.json").unlink()
    return continuation(AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32), [3, 1, 4, 1, 5, 9, 2], 8)


def language() -> dict[str, Any]:
    model = AutoModelForCausalLM.from_pretrained(LANGUAGE, dtype=torch.float32)
    return continuation(model, AutoTokenizer.from_pretrained(LANGUAGE)(PROMPT).input_ids, 24)


def sentences() -> dict[str, Any]:
    inputs = AutoTokenizer.from_pretrained(ENCODER)(
        SENTENCES, padding=True, truncation=True, max_length=256, return_tensors="pt"
    )
    features = AutoModel.from_pretrained(ENCODER)(**inputs).last_hidden_state
    vectors = torch.nn.functional.normalize((features * inputs.attention_mask[..., None]).sum(1))
    return {"sentences": SENTENCES, "starts": vectors[:, :8].tolist()}


def main() -> None:
    torch.manual_seed(0)
    shutil.rmtree(DESTINATION, ignore_errors=True)
    with torch.no_grad():
        cases = {family: tiny(family) for family in FAMILIES} | {"smollm2": language(), "minilm": sentences()}
    for name, case in cases.items():
        (DESTINATION / f"{name}.json").write_text(json.dumps(case) + "\n")


if __name__ == "__main__":
    main()

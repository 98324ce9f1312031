//! The `llama` example against what `scripts/record_models.py` recorded from `transformers`.

#[path = "../../examples/llama/load.rs"]
mod load;
#[path = "../../examples/llama/model.rs"]
mod model;
#[path = "../../examples/llama/settings.rs"]
#[allow(dead_code, reason = "the example uses more of it")]
mod settings;

use std::fs;
use std::path::Path;

use load::Width;
use model::Llama;
use serde::Deserialize;
use serde_json::{Value, json};
use settings::Settings;
use tracewright::prelude::*;

use crate::hub::Repository;
use crate::{recorded, recorded_path};

#[derive(Deserialize)]
struct Case {
    prompt: Vec<u32>,
    greedy: Vec<u32>,
    /// The first few, from which the last token was chosen.
    logits: Vec<f32>,
}

fn open(name_or_folder: &str, width: Width) -> anyhow::Result<Llama> {
    let repository = Repository::open(name_or_folder)?;
    load::model(&repository.weights()?, &Settings::read(&repository.file("config.json")?)?, width)
}

fn tiny(family: &str) -> Llama {
    open(recorded_path(family).to_str().unwrap(), Width::F32).unwrap()
}

/// Feeds the recorded text token by token, and gives the logits before each of its greedy tokens.
fn logits(model: &Llama, case: &Case) -> Tensor {
    let mut caches = model.caches(1, 64);
    let inputs = std::iter::once(&case.prompt[..]).chain(case.greedy[..case.greedy.len() - 1].chunks(1));
    let feed = |input: &[u32]| model::step(model, &mut caches, &Tensor::from_slice(input, [1, input.len()])).unwrap();
    Tensor::concat(Vec::from_iter(inputs.map(feed)), 0)
}

fn assert_matches(logits: &Tensor, case: &Case) {
    assert_eq!(logits.argmax(-1).cast(DType::U32).to_vec::<u32>().unwrap(), case.greedy);
    for (found, expected) in logits.i(-1).to_vec::<f32>().unwrap().iter().zip(&case.logits) {
        assert!((found - expected).abs() < 1e-3, "{found} is not {expected}");
    }
}

#[test]
fn each_family_gives_the_logits_of_transformers() {
    for family in ["llama", "mistral", "qwen2"] {
        let case: Case = recorded(family);
        assert_matches(&logits(&tiny(family), &case), &case);
    }
}

#[test]
#[ignore = "downloads a model"]
fn smollm2_gives_the_tokens_of_transformers_and_stays_near_them_in_every_width() {
    let case: Case = recorded("smollm2");
    let run = |width| logits(&open("HuggingFaceTB/SmolLM2-135M-Instruct", width).unwrap(), &case);
    let exact = run(Width::F32);
    assert_matches(&exact, &case);
    for (width, limit) in [(Width::Bf16, 0.002), (Width::Int8, 0.01), (Width::Int4, 0.6)] {
        let terms = exact.softmax(-1) * (exact.log_softmax(-1) - run(width).log_softmax(-1));
        let divergence = terms.sum(-1).mean(..).item::<f32>().unwrap();
        assert!(divergence < limit, "a divergence of {divergence} is over {limit}");
    }
}

/// The error for the tiny, sharded Llama once its folder has been damaged.
fn error_after(damage: impl FnOnce(&Path)) -> String {
    let folder = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(recorded_path("llama")).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), folder.path().join(entry.file_name())).unwrap();
    }
    damage(folder.path());
    format!("{:#}", open(folder.path().to_str().unwrap(), Width::F32).err().expect("it is refused"))
}

#[test]
fn a_missing_shard_is_named() {
    let shard = "model-00002-of-00002.safetensors";
    let error = error_after(|folder| fs::remove_file(folder.join(shard)).unwrap());
    assert!(error.contains(shard), "{error}");
}

#[test]
fn settings_that_do_not_fit_the_weights_are_refused() {
    for (name, value, cause) in [
        ("model_type", json!("gpt2"), "model_type is \"gpt2\""),
        ("hidden_act", json!("gelu"), "hidden_act is gelu"),
        ("hidden_size", json!(32), "the settings imply floats [16, 32]"),
        ("vocab_size", Value::Null, "config.json"),
        ("num_hidden_layers", json!(1), "for which the settings have no place"),
        ("num_hidden_layers", json!(1u64 << 40), "has no tensor `layers.2."),
        ("num_key_value_heads", json!(3), "must divide num_attention_heads"),
        ("num_key_value_heads", json!(0), "must divide num_attention_heads"),
        ("mlp_bias", json!(false), "for which the settings have no place"),
        ("rope_parameters", json!({"rope_type": "yarn"}), "the rotary scaling is yarn"),
    ] {
        let error = error_after(|folder| {
            let path = folder.join("config.json");
            let mut settings: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
            settings[name] = value;
            fs::write(path, settings.to_string()).unwrap();
        });
        assert!(error.contains(cause), "{name}: {error}");
    }
}

#[test]
fn a_prompt_past_the_capacity_is_refused() {
    let settings = Settings::read(&recorded_path("mistral/config.json")).unwrap();
    assert_eq!(settings.length(10, 6).unwrap(), 16);
    let error = settings.length(10, 7).unwrap_err().to_string();
    assert_eq!(error, "10 tokens of prompt and 7 more are over the model's capacity of 16");
    let model = tiny("mistral");
    let error = model::step(&model, &mut model.caches(1, 8), &Tensor::zeros([1, 9], DType::U32)).unwrap_err();
    assert!(error.to_string().contains("capacity"), "{error}");
}

//! The `gpt2` example against what `transformers` computes for distilgpt2, which it downloads from the hub.

#[path = "../../examples/gpt2/decode.rs"]
mod decode;
#[path = "../../examples/gpt2/load.rs"]
mod load;
#[path = "../../examples/gpt2/model.rs"]
mod model;

use serde::Deserialize;
use tokenizers::Tokenizer;

use crate::hub::Repository;

#[derive(Deserialize)]
struct Case {
    model: String,
    prompt: String,
    prompt_ids: Vec<u32>,
    top5_ids: Vec<usize>,
    top5_logits: Vec<f32>,
    greedy_ids: Vec<u32>,
    greedy_text: String,
}

#[test]
#[ignore = "reads TRACEWRIGHT_TEST_DATA and downloads a model"]
fn distilgpt2_gives_the_logits_and_tokens_of_transformers() {
    let lines = std::fs::read_to_string(crate::test_data("gpt2/expected.jsonl")).unwrap();
    let cases: Vec<Case> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let repository = Repository::open(&cases[0].model).unwrap();
    let file = |name| repository.file(name).unwrap();
    let settings = load::settings(&file("config.json")).unwrap();
    assert_eq!((settings.n_positions, settings.eos_token_id), (1024, Some(50256)));
    let model = load::model(&repository.weights().unwrap(), &settings).unwrap();
    let tokenizer = Tokenizer::from_file(file("tokenizer.json")).unwrap();
    for case in &cases {
        assert_eq!(tokenizer.encode(&*case.prompt, false).unwrap().get_ids(), case.prompt_ids);
        let mut decoder = decode::Decoder::new(&model, case.prompt_ids.len() + case.greedy_ids.len());
        let (first, logits) = decoder.feed(&case.prompt_ids).unwrap();
        let logits = logits.to_vec::<f32>().unwrap();
        for (&id, expected) in case.top5_ids.iter().zip(&case.top5_logits) {
            assert!((logits[id] - expected).abs() < 1e-3, "token {id}: {} is not {expected}", logits[id]);
        }
        let mut ids = vec![first, decoder.feed(&[first]).unwrap().0];
        tracewright::assert_no_compiles(|| {
            while ids.len() < case.greedy_ids.len() {
                ids.push(decoder.feed(&ids[ids.len() - 1..]).unwrap().0);
            }
        });
        assert_eq!(ids, case.greedy_ids);
        assert_eq!(tokenizer.decode(&ids, false).unwrap(), case.greedy_text);
    }
}

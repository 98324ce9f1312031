//! The `embed` example against what `scripts/record_models.py` recorded from `transformers`.

#[path = "../../examples/embed/bert.rs"]
mod bert;
#[path = "../../examples/embed/sentences.rs"]
mod sentences;

use sentences::Embedder;
use serde::Deserialize;
use tracewright::prelude::*;

use crate::hub::Repository;

#[derive(Deserialize)]
struct Case {
    sentences: Vec<String>,
    /// The first elements of each one's vector.
    starts: Vec<[f32; 8]>,
}

#[test]
#[ignore = "downloads a model"]
fn minilm_gives_the_vectors_of_transformers_with_any_padding() {
    let case: Case = crate::recorded("minilm");
    let embedder = Embedder::open(&Repository::open("sentence-transformers/all-MiniLM-L6-v2").unwrap()).unwrap();
    for (count, cut) in [(1, vec![]), (4, vec![3])] {
        let embedded = embedder.embed(&case.sentences[..count]).unwrap();
        assert_eq!(embedded.cut, cut);
        let expected = Tensor::from_slice(case.starts[..count].as_flattened(), [count, 8]);
        let error = (embedded.vectors.i((.., ..8)) - expected).abs().max(..).item::<f32>().unwrap();
        assert!(error < 1e-5, "an element is off by {error}");
    }
}

#[test]
fn another_kind_of_model_is_refused() {
    let repository = Repository::open(crate::recorded_path("llama").to_str().unwrap()).unwrap();
    let error = format!("{:#}", Embedder::open(&repository).err().unwrap());
    assert!(error.contains("model_type is \"llama\", not bert"), "{error}");
}

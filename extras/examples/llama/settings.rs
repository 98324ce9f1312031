//! What is used of a Llama's `config.json`. Whatever this model would compute wrongly is refused.

use std::f64::consts::TAU;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

#[derive(Deserialize)]
pub struct Settings {
    model_type: String,
    hidden_act: String,
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    sliding_window: Option<usize>,
    use_sliding_window: Option<bool>,
    pub rms_norm_eps: f64,
    #[serde(default)]
    pub tie_word_embeddings: bool,
    #[serde(default)]
    attention_bias: bool,
    #[serde(default)]
    pub mlp_bias: bool,
    rope_theta: Option<f64>,
    rope_scaling: Option<Rope>,
    /// The newer form of the last two.
    rope_parameters: Option<Rope>,
    pub eos_token_id: Option<Ids>,
    quantization_config: Option<serde_json::Value>,
}

#[derive(Deserialize)]
struct Rope {
    rope_type: Option<String>,
    /// The older name of `rope_type`.
    r#type: Option<String>,
    rope_theta: Option<f64>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<f64>,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub enum Ids {
    One(u32),
    Several(Vec<u32>),
}

impl Ids {
    pub fn contains(&self, id: u32) -> bool {
        match self {
            Self::One(one) => *one == id,
            Self::Several(several) => several.contains(&id),
        }
    }
}

impl Settings {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let json: serde_json::Value =
                serde_json::from_str(std::fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?;
            let kind = &json["model_type"];
            ensure!(["llama", "mistral", "qwen2"].iter().any(|known| kind == known), "model_type is {kind}");
            let settings: Self = serde_json::from_value(json)?;
            settings.check().map(|()| settings)
        };
        read().with_context(|| format!("cannot use {} as the settings of a Llama, Mistral or Qwen2", path.display()))
    }

    fn check(&self) -> Result<()> {
        ensure!(self.hidden_act == "silu", "hidden_act is {}, not silu", self.hidden_act);
        ensure!(self.quantization_config.is_none(), "its weights are quantised already; use the float model");
        let [heads, key_heads] = [self.num_attention_heads, self.key_heads()];
        ensure!(
            heads > 0 && heads.is_multiple_of(key_heads),
            "num_key_value_heads, {key_heads}, must divide num_attention_heads, {heads}"
        );
        let width = self.head_width();
        ensure!((2..=1 << 16).contains(&width) && width.is_multiple_of(2), "a head cannot be {width} wide");
        self.frequencies().map(drop)
    }

    pub fn key_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub fn head_width(&self) -> usize {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    /// Whether the projections into the heads have biases, and whether the one out of them has.
    pub fn attention_biases(&self) -> [bool; 2] {
        [self.attention_bias || self.model_type == "qwen2", self.attention_bias]
    }

    /// The tokens of a whole text, if the model can take so many. Up to its size, a sliding window hides nothing.
    pub fn length(&self, prompt: usize, added: usize) -> Result<usize> {
        let window = self.sliding_window.filter(|_| self.use_sliding_window.unwrap_or(self.model_type == "mistral"));
        let capacity = self.max_position_embeddings.min(window.unwrap_or(usize::MAX));
        let length = prompt.saturating_add(added);
        ensure!(
            length <= capacity,
            "{prompt} tokens of prompt and {added} more are over the model's capacity of {capacity}"
        );
        Ok(length)
    }

    /// For each pair of a head's features, its radians for each position.
    pub fn frequencies(&self) -> Result<Vec<f64>> {
        let rope = self.rope_parameters.as_ref().or(self.rope_scaling.as_ref());
        let base = rope.and_then(|rope| rope.rope_theta).or(self.rope_theta).unwrap_or(10_000.0);
        ensure!(base > 0.0, "rope_theta is {base}");
        let pairs = self.head_width() / 2;
        let plain = (0..pairs).map(|pair| base.powf(-(pair as f64) / pairs as f64));
        plain.map(|frequency| rope.map_or(Ok(frequency), |rope| rope.scaled(frequency))).collect()
    }
}

impl Rope {
    fn scaled(&self, frequency: f64) -> Result<f64> {
        let given = |value: Option<f64>, name: &str| value.with_context(|| format!("the rotary scaling has no {name}"));
        match self.rope_type.as_deref().or(self.r#type.as_deref()) {
            None | Some("default") => Ok(frequency),
            Some("linear") => Ok(frequency / given(self.factor, "factor")?),
            // Pairs that turned only a few times in training are slowed, those that turned often are kept, and the
            // others are blended.
            Some("llama3") => {
                let trained = given(self.original_max_position_embeddings, "original_max_position_embeddings")?;
                let few = given(self.low_freq_factor, "low_freq_factor")?;
                let many = given(self.high_freq_factor, "high_freq_factor")?;
                let kept = ((trained * frequency / TAU - few) / (many - few)).clamp(0.0, 1.0);
                Ok(frequency * (kept + (1.0 - kept) / given(self.factor, "factor")?))
            }
            Some(other) => bail!("the rotary scaling is {other}, not linear or llama3"),
        }
    }
}

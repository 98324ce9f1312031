//! The environment variables of Python's `huggingface_hub`, with its defaults.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

pub struct Settings {
    pub cache: PathBuf,
    pub endpoint: String,
    pub offline: bool,
    pub token: Option<String>,
    /// How long to wait to hear of a file. Its download may take any time.
    pub lookup_timeout: Duration,
}

impl Settings {
    pub fn read(environment: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let text = |name: &str| environment(name).filter(|value| !value.is_empty());
        let user_home = text("HOME").or_else(|| text("USERPROFILE")).map(PathBuf::from);
        let path = |name: &str| {
            let value = text(name)?;
            let expanded = value.strip_prefix("~/").zip(user_home.as_ref()).map(|(rest, home)| home.join(rest));
            Some(expanded.unwrap_or_else(|| value.into()))
        };
        let caches = path("XDG_CACHE_HOME").or_else(|| Some(user_home.as_ref()?.join(".cache")));
        let home = path("HF_HOME").or_else(|| Some(caches?.join("huggingface")));
        let in_home = |name: &str| home.as_ref().map(|home| home.join(name));
        let saved_token = || std::fs::read_to_string(path("HF_TOKEN_PATH").or_else(|| in_home("token"))?).ok();
        let token = text("HF_TOKEN").or_else(saved_token).map(|token| token.trim().to_owned());
        let is_true = |value: String| ["1", "on", "yes", "true"].contains(&&*value.to_lowercase());
        let seconds = text("HF_HUB_ETAG_TIMEOUT").map_or(Ok(10), |seconds| seconds.parse::<u32>());
        Ok(Self {
            cache: path("HF_HUB_CACHE").or_else(|| in_home("hub")).context("set HF_HOME to a folder for downloads")?,
            endpoint: text("HF_ENDPOINT").as_deref().unwrap_or("https://huggingface.co").trim_end_matches('/').into(),
            offline: text("HF_HUB_OFFLINE").is_some_and(is_true),
            token: token.filter(|token| !token.is_empty()),
            lookup_timeout: Duration::from_secs(seconds.context("HF_HUB_ETAG_TIMEOUT must be whole seconds")?.into()),
        })
    }
}

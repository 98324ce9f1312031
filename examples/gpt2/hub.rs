//! Finds a model's files in a folder, or in the Hugging Face cache, downloading them into it if need be.
//!
//! `hf-hub` keeps the cache, which Python shares. Its own light downloader is not used, since it needs headers that
//! mirrors leave out of ranged replies.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use hf_hub::{Cache, CacheRepo};
use indicatif::{ProgressBar, ProgressStyle};
use ureq::tls::{RootCerts, TlsConfig};

/// The path of one file of `model`, which is a folder or a name such as `distilbert/distilgpt2`.
pub fn file(model: &str, name: &str) -> Result<PathBuf> {
    if Path::new(model).is_dir() {
        return Ok(Path::new(model).join(name));
    }
    let is_name = model.split('/').count() <= 2 && model.split('/').all(is_plain_word);
    ensure!(is_name, "`{model}` is neither a folder nor the name of a model on the hub");
    let cache = Cache::from_env().model(model.into());
    if let Some(path) = cache.get(name) {
        return Ok(path);
    }
    let endpoint = std::env::var("HF_ENDPOINT").unwrap_or_else(|_| "https://huggingface.co".into());
    let url = format!("{}/{model}/resolve/main/{name}", endpoint.trim_end_matches('/'));
    download(&url, &cache, name).with_context(|| format!("`{model}` is not a folder, and {url} cannot be downloaded"))
}

fn download(url: &str, cache: &CacheRepo, name: &str) -> Result<PathBuf> {
    #[allow(
        deprecated,
        reason = "ring has no post-quantum key exchange, but builds in seconds where aws-lc takes minutes"
    )]
    let _already_installed = rustls::crypto::ring::default_provider().install_default();
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let agent = ureq::Agent::config_builder().tls_config(tls).build().new_agent();
    // The hub names the commit, but the storage that it redirects to does not.
    let head = agent.head(url).config().max_redirects(0).build().call()?;
    let commit = head.headers().get("x-repo-commit").and_then(|commit| commit.to_str().ok());
    let commit =
        commit.filter(|commit| is_plain_word(commit)).context("the reply names no commit; has the model moved?")?;

    let folder = cache.pointer_path(commit);
    std::fs::create_dir_all(&folder)?;
    let body = agent.get(url).call()?.into_body();
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")?;
    let progress = ProgressBar::new(body.content_length().unwrap_or(0)).with_style(style).with_message(name.to_owned());
    let mut partial = tempfile::NamedTempFile::new_in(&folder)?;
    std::io::copy(&mut progress.wrap_read(body.into_reader()), &mut partial)?;
    progress.finish_and_clear();
    partial.persist(folder.join(name))?;
    cache.create_ref(commit)?;
    Ok(folder.join(name))
}

fn is_plain_word(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_alphanumeric())
        && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

//! The two requests that the hub is sent: what a file is, and its contents.

use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use ureq::http::{Method, Request, Response, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::is_plain_word;
use super::settings::Settings;

const MAX_REDIRECTS: usize = 10;

pub struct Client {
    agent: Agent,
    /// The endpoint's scheme, host and port: the only place that is sent the token.
    origin: String,
    model_url: String,
    token: Option<String>,
    lookup_timeout: Duration,
}

/// What the hub says of a file.
pub enum Lookup {
    Found { commit: String, etag: String, size: Option<u64> },
    Absent { commit: Option<String> },
}

impl Lookup {
    pub fn commit(&self) -> Option<&str> {
        match self {
            Self::Found { commit, .. } => Some(commit),
            Self::Absent { commit } => commit.as_deref(),
        }
    }
}

impl Client {
    pub fn new(settings: &Settings, model: &str) -> Result<Self> {
        #[allow(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds in seconds where aws-lc takes minutes"
        )]
        let _already_installed = rustls::crypto::ring::default_provider().install_default();
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        let config = Agent::config_builder().tls_config(tls).max_redirects(0).http_status_as_error(false);
        let endpoint = &settings.endpoint;
        Ok(Self {
            agent: config.timeout_connect(Some(Duration::from_secs(30))).build().new_agent(),
            origin: origin(endpoint).with_context(|| format!("HF_ENDPOINT is `{endpoint}`, not an HTTP URL"))?.into(),
            model_url: format!("{endpoint}/{model}"),
            token: settings.token.clone(),
            lookup_timeout: settings.lookup_timeout,
        })
    }

    pub fn look_up(&self, revision: &str, name: &str) -> Result<Lookup> {
        let url = self.url(revision, name);
        // The hub names the commit, but the storage that it redirects to does not.
        let reply = self.send(Method::HEAD, &url, |reply| header(reply, "x-repo-commit").is_some())?;
        let commit = header(&reply, "x-repo-commit").filter(|commit| is_plain_word(commit)).map(str::to_owned);
        let is_absent = header(&reply, "x-error-code").is_none_or(|code| code == "EntryNotFound");
        if reply.status() == StatusCode::NOT_FOUND && is_absent {
            return Ok(Lookup::Absent { commit });
        }
        self.check_status(&url, &reply)?;
        let etag = header(&reply, "x-linked-etag").or_else(|| header(&reply, "etag"));
        let etag = etag.map(|etag| etag.trim_start_matches("W/").trim_matches('"')).filter(|etag| is_plain_word(etag));
        let own_size = || header(&reply, "content-length").filter(|_| reply.status().is_success());
        Ok(Lookup::Found {
            commit: commit.with_context(|| format!("{url} names no commit; is the endpoint a hub?"))?,
            etag: etag.with_context(|| format!("{url} gives no usable ETag; is the endpoint a hub?"))?.into(),
            size: header(&reply, "x-linked-size").or_else(own_size).and_then(|size| size.parse().ok()),
        })
    }

    pub fn download(&self, commit: &str, name: &str, size: Option<u64>, to: &mut impl Write) -> Result<()> {
        let url = self.url(commit, name);
        let reply = self.send(Method::GET, &url, |_| false)?;
        self.check_status(&url, &reply)?;
        ensure!(reply.status() == StatusCode::OK, "{url} answers {}", reply.status());
        let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")?;
        let progress = ProgressBar::new(size.unwrap_or(0)).with_style(style).with_message(name.to_owned());
        let copied = std::io::copy(&mut progress.wrap_read(reply.into_body().into_reader()), to);
        progress.finish_and_clear();
        let copied = copied.with_context(|| format!("the download of {url} broke off"))?;
        let size = size.unwrap_or(copied);
        ensure!(copied == size, "{url} gave {copied} bytes, not {size}");
        Ok(())
    }

    fn url(&self, revision: &str, name: &str) -> String {
        let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_./".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        format!("{}/resolve/{revision}/{}", self.model_url, name.bytes().map(escape).collect::<String>())
    }

    /// Follows redirects until one `is_enough`. ureq would drop the token on the way to a model that has been renamed.
    fn send(&self, method: Method, first_url: &str, is_enough: fn(&Response<Body>) -> bool) -> Result<Response<Body>> {
        let timeout = (method == Method::HEAD).then_some(self.lookup_timeout);
        let mut url = first_url.to_owned();
        for _ in 0..=MAX_REDIRECTS {
            let here = origin(&url).with_context(|| format!("{first_url} redirects to what is not an HTTP URL"))?;
            let mut request = Request::builder().method(method.clone()).uri(&url).header("accept-encoding", "identity");
            if let Some(token) = self.token.as_ref().filter(|_| here == self.origin) {
                request = request.header("authorization", format!("Bearer {token}"));
            }
            let request = request.body(()).with_context(|| format!("the token, or the URL at {here}, is malformed"))?;
            let request = self.agent.configure_request(request).timeout_global(timeout).build();
            let reply = self.agent.run(request).with_context(|| format!("cannot reach {here}"))?;
            let redirects = reply.status().is_redirection() && !is_enough(&reply);
            let Some(location) = header(&reply, "location").filter(|_| redirects) else { return Ok(reply) };
            url = if location.starts_with('/') { format!("{here}{location}") } else { location.to_owned() };
        }
        bail!("{first_url} redirects more than {MAX_REDIRECTS} times")
    }

    fn check_status(&self, url: &str, reply: &Response<Body>) -> Result<()> {
        let status = reply.status();
        let reason = header(reply, "x-error-message").map(|reason| format!(" ({reason})")).unwrap_or_default();
        let remedy = match (status.as_u16(), &self.token) {
            (401 | 403 | 404, None) => "; check the name, and set HF_TOKEN if the model is private or gated",
            (401 | 403 | 404, Some(_)) => "; check the name, and that the token has access to the model",
            _ => "",
        };
        ensure!(status.is_success() || status.is_redirection(), "{url} answers {status}{reason}{remedy}");
        Ok(())
    }
}

fn header<'a>(reply: &'a Response<Body>, name: &str) -> Option<&'a str> {
    reply.headers().get(name)?.to_str().ok()
}

/// An HTTP URL up to its path.
fn origin(url: &str) -> Option<&str> {
    let rest = url.strip_prefix("https://").or_else(|| url.strip_prefix("http://"))?;
    Some(&url[..url.len() - rest.len() + rest.find('/').unwrap_or(rest.len())])
}

//! HTTP downloads, with the secrets that a URL may carry kept out of every message.

use std::fmt;
use std::fs::File;
use std::io::{Read, Seek, Write};
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Uri;
use percent_encoding::percent_decode_str;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Body};

use super::{LARGEST_FILE, ReleaseError, Request, Result, Source, each_chunk, parse_sum};
use crate::hash::{Hasher, sha256};

pub(super) const DOWNLOAD_DEADLINE: Duration = Duration::from_secs(30 * 60);
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
const SILENCE_DEADLINE: Duration = Duration::from_secs(30);
const SUMS: &str = "SHA256SUMS";
const LARGEST_SUMS: u64 = 1 << 20;

/// Displays as scheme, host and path alone.
#[derive(Clone)]
pub(super) struct Url {
    /// Up to the last slash of the path, without credentials.
    folder: String,
    file: String,
    /// Empty, or starts with `?`.
    query: String,
    authorization: Option<String>,
    is_loopback: bool,
}

impl Url {
    pub fn parse(text: &str) -> Result<Self> {
        Self::from_uri(text.parse().ok())
            .ok_or_else(|| ReleaseError::BadUrl { origin: redact(text) })
    }

    fn from_uri(uri: Option<Uri>) -> Option<Self> {
        let uri = uri?;
        let scheme = uri.scheme_str().filter(|scheme| matches!(*scheme, "http" | "https"))?;
        let authority = uri.authority()?.as_str();
        let (login, address) = authority.rsplit_once('@').unwrap_or(("", authority));
        let host = uri.host().filter(|host| !host.is_empty())?;
        // A password with a bare `/` or `?` in it would be taken for the port.
        let login_cut_short = login.is_empty() && uri.path_and_query()?.as_str().contains('@');
        if address != host && (uri.port().is_none() || login_cut_short) {
            return None;
        }
        let authorization = (!login.is_empty()).then(|| {
            let mut pair: Vec<u8> = percent_decode_str(login).collect();
            pair.extend((!login.contains(':')).then_some(b':'));
            format!("Basic {}", BASE64_STANDARD.encode(pair))
        });
        let (folder, file) = uri.path().rsplit_once('/')?;
        let ip = host.trim_matches(['[', ']']).parse::<IpAddr>();
        Some(Self {
            folder: format!("{scheme}://{address}{folder}/"),
            file: file.to_owned(),
            query: uri.query().map(|query| format!("?{query}")).unwrap_or_default(),
            authorization,
            is_loopback: host == "localhost" || ip.is_ok_and(|ip| ip.is_loopback()),
        })
    }

    pub fn cache_key(&self) -> String {
        sha256(self.target())
    }

    fn target(&self) -> String {
        format!("{}{}{}", self.folder, self.file, self.query)
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.folder, self.file)
    }
}

/// Drops whatever could be a credential from text that may not be a valid URL.
pub(super) fn redact(text: &str) -> String {
    let (scheme, rest) = text
        .split_once("://")
        .filter(|(scheme, _)| scheme.chars().all(|c| c.is_ascii_alphabetic()))
        .map_or((String::new(), text), |(scheme, rest)| (format!("{scheme}://"), rest));
    let start = rest.rfind('@').map_or(0, |at| at + 1);
    let end = rest.find(['?', '#']).unwrap_or(rest.len());
    format!("{scheme}{}", rest.get(start..end).unwrap_or("..."))
}

pub(super) struct Downloader<'a> {
    url: &'a Url,
    agent: Agent,
}

impl<'a> Downloader<'a> {
    pub fn new(url: &'a Url) -> Result<Self> {
        let proxy = match url.folder.parse() {
            Ok(folder) if !url.is_loopback => super::proxy::for_url(&folder)?,
            _ => None,
        };
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(provider)
            .build();
        let config = Agent::config_builder()
            .tls_config(tls)
            // A redirect must not take the checksums off TLS.
            .https_only(url.folder.starts_with("https:"))
            .proxy(proxy)
            .user_agent(concat!("etcdctl-provision/", env!("CARGO_PKG_VERSION")))
            .timeout_resolve(Some(CONNECT_DEADLINE))
            .timeout_connect(Some(CONNECT_DEADLINE))
            .timeout_per_read(Some(SILENCE_DEADLINE))
            .timeout_per_write(Some(SILENCE_DEADLINE))
            .timeout_global(Some(DOWNLOAD_DEADLINE))
            .build();
        Ok(Self { url, agent: config.new_agent() })
    }

    /// The tarball's line in the SHA256SUMS beside it.
    pub fn published_sum(&self, request: &Request) -> Result<String> {
        let unverifiable = |reason| ReleaseError::Unverifiable {
            origin: self.url.to_string(),
            arch: request.arch,
            reason,
        };
        let url = Url { file: SUMS.to_owned(), ..self.url.clone() };
        let body = self.get(&url).map_err(|error| match error {
            // Upstream always has the list, so there it is the release that is missing.
            ReleaseError::Refused { code, .. }
                if code != 401 && request.source != Source::Upstream =>
            {
                unverifiable(format!("the server answers {code} for the {SUMS} beside it"))
            }
            other => other,
        })?;
        let mut sums = Vec::new();
        let read = body.into_reader().take(LARGEST_SUMS).read_to_end(&mut sums);
        read.map_err(|cause| failure(&url, cause.into()))?;
        let file = percent_decode_str(&self.url.file).decode_utf8_lossy();
        String::from_utf8_lossy(&sums)
            .lines()
            .filter_map(|line| line.split_once(' '))
            .find(|(_, name)| name.trim().trim_start_matches('*').trim_start_matches("./") == file)
            .and_then(|(sum, _)| parse_sum(sum))
            .ok_or_else(|| unverifiable(format!("the {SUMS} beside it does not list it")))
    }

    /// Downloads into a nameless file in `dir`, and returns that with its SHA-256.
    pub fn tarball(
        &self,
        dir: &Path,
        progress: &dyn Fn(u64, Option<u64>),
    ) -> Result<(File, String)> {
        let body = self.get(self.url)?;
        let total = body.content_length();
        let mut file = tempfile::tempfile_in(dir).map_err(ReleaseError::cache(dir))?;
        let (mut hasher, mut done) = (Hasher::default(), 0);
        let reader = body.into_with_config().limit(LARGEST_FILE).reader();
        let broke = |cause: std::io::Error| failure(self.url, cause.into());
        each_chunk(reader, broke, |chunk| {
            hasher.update(chunk);
            done += chunk.len() as u64;
            progress(done, total);
            file.write_all(chunk).map_err(ReleaseError::cache(dir))
        })?;
        file.rewind().map_err(ReleaseError::cache(dir))?;
        Ok((file, hasher.hex()))
    }

    fn get(&self, url: &Url) -> Result<Body> {
        let mut request = self.agent.get(url.target());
        if let Some(authorization) = &url.authorization {
            request = request.header(http::header::AUTHORIZATION, authorization);
        }
        request.call().map(http::Response::into_body).map_err(|error| failure(url, error))
    }
}

fn failure(url: &Url, error: ureq::Error) -> ReleaseError {
    use ureq::Error;
    let origin = url.to_string();
    let cause = match error {
        Error::StatusCode(code @ (400..=406 | 410)) => {
            return ReleaseError::Refused { origin, code };
        }
        Error::BodyExceedsLimit(_) => {
            return ReleaseError::BadArchive { origin, problem: "it is larger than 1 GiB".into() };
        }
        Error::StatusCode(code) => format!("the server answers {code}"),
        Error::Io(cause) => cause.to_string(),
        // ureq's own words for these quote a URL, which after a redirect is often a signed one.
        Error::RequireHttpsOnly(_) => "it redirects from https to plain http".to_owned(),
        Error::BadUri(_) | Error::Http(_) | Error::Protocol(_) => {
            "the server's answer or redirect is not valid HTTP".to_owned()
        }
        other => other.to_string(),
    };
    ReleaseError::Network { origin, cause: cause.replace(char::is_control, " ") }
}

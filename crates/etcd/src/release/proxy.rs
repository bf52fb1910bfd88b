//! Which proxy a download takes, by the variables that curl goes by.

use http::Uri;
use hyper_util::client::proxy::matcher::Matcher;
use ureq::Proxy;

use super::{ReleaseError, Result};

/// The first of these variables that has a value, and that value.
fn first_set(names: &[&'static str]) -> Option<(&'static str, String)> {
    let values = names.iter().filter_map(|name| Some((*name, std::env::var(name).ok()?)));
    values.into_iter().find(|(_, value)| !value.is_empty())
}

/// ureq would let `ALL_PROXY` win, and go around a proxy whose address it cannot read.
pub(super) fn for_url(url: &Uri) -> Result<Option<Proxy>> {
    let own: &[_] = match url.scheme_str() {
        Some("https") => &["https_proxy", "HTTPS_PROXY"],
        _ => &["http_proxy"],
    };
    let Some((variable, value)) = first_set(&[own, &["all_proxy", "ALL_PROXY"]].concat()) else {
        return Ok(None);
    };
    let unusable = |_| ReleaseError::BadProxy { variable };
    let given = Proxy::new(&value).map_err(unusable)?;
    let mut proxy = Proxy::builder(given.protocol()).host(given.host()).port(given.port());
    if let Some(user) = given.username() {
        proxy = proxy.username(user).password(given.password().unwrap_or_default());
    }

    // ureq asks again after each redirect, and knows neither subdomains nor address ranges.
    let (_, exempt) = first_set(&["no_proxy", "NO_PROXY"]).unwrap_or_default();
    let matcher = Matcher::builder().all("http://proxy").no(&exempt).build_lossy();
    let host = url.host().filter(|_| matcher.intercept(url).is_none());
    for name in exempt.split(',').map(|name| name.trim().trim_start_matches('.')).chain(host) {
        if !name.is_empty() {
            proxy = proxy.no_proxy(name).no_proxy(&format!(".{name}"));
        }
    }
    proxy.build().map(Some).map_err(unusable)
}

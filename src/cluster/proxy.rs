//! The proxy that the environment names for a server.

use std::net::IpAddr;

use axum::http::Uri;
use hyper_util::client::proxy::matcher::Matcher;

const SCHEMES: [&str; 4] = ["http", "https", "socks5", "socks5h"];

pub fn from_environment(server: &Uri) -> Result<Option<Uri>, String> {
    choose(server, |name| std::env::var(name).ok())
}

/// Reads a proxy's address. The error does not repeat it, since it may hold a password.
pub fn parse(source: &str, text: &str) -> Result<Uri, String> {
    let text = text.trim();
    let whole = if text.contains("://") { text.into() } else { format!("http://{text}") };
    let proxy = whole.parse().ok().filter(|uri: &Uri| uri.scheme_str().is_some_and(|one| SCHEMES.contains(&one)));
    match proxy {
        Some(_) if whole.starts_with("socks") && whole.contains('@') => Err(format!(
            "{source} has credentials, which snug cannot send to a SOCKS proxy; use an HTTP proxy or an SSH tunnel"
        )),
        Some(proxy) => Ok(proxy),
        None => Err(format!("{source} is no proxy's address; write it like http://HOST:PORT or socks5://HOST:PORT")),
    }
}

fn choose(server: &Uri, environment: impl Fn(&str) -> Option<String>) -> Result<Option<Uri>, String> {
    let variable = |name: &str| {
        let spellings = [name.to_owned(), name.to_lowercase()];
        spellings.into_iter().find_map(|name| Some((environment(&name).filter(|text| !text.is_empty())?, name)))
    };
    let own = if server.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" };
    let Some((text, name)) = variable(own).or_else(|| variable("ALL_PROXY")) else { return Ok(None) };
    let exempt = variable("NO_PROXY").map(|(list, _)| list).unwrap_or_default();
    if is_local(server.host().unwrap_or_default()) || is_listed(server, &exempt) {
        return Ok(None);
    }
    parse(&name, &text).map(Some)
}

/// Whether the host is this machine or a Service of the cluster, which no proxy outside could find.
fn is_local(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']).trim_end_matches('.');
    match host.parse::<IpAddr>() {
        Ok(address) => address.is_loopback(),
        Err(_) => !host.contains('.') || host.ends_with(".svc") || host.contains(".svc."),
    }
}

fn is_listed(server: &Uri, no_proxy: &str) -> bool {
    // kubectl also takes `*.example.com`, `*` for addresses, and an entry with a port.
    let port = server.port_u16().unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 });
    let port = format!(":{port}");
    let entries: Vec<&str> = no_proxy.split(',').map(str::trim).collect();
    let hosts = entries.iter().map(|entry| entry.trim_start_matches("*.").trim_end_matches(&port));
    let hosts: Vec<&str> = hosts.map(|host| host.trim_matches(['[', ']'])).collect();
    let matcher = Matcher::builder().all("http://proxy.invalid").no(hosts.join(",")).build();
    entries.contains(&"*") || matcher.intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(server: &str, environment: &str) -> Result<Option<String>, String> {
        let variable = |name: &str| {
            environment.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
        };
        Ok(choose(&server.parse().unwrap(), variable)?.map(|proxy| proxy.to_string()))
    }

    #[test]
    fn the_variable_of_the_servers_scheme_names_the_proxy() {
        for (server, environment, expected) in [
            ("https://api.example", "", None),
            ("https://api.example", "HTTPS_PROXY=http://me:pw@gate:3128", Some("http://me:pw@gate:3128/")),
            ("https://api.example", "HTTPS_PROXY= https_proxy=gate:3128", Some("http://gate:3128/")),
            ("https://api.example", "HTTP_PROXY=gate:1", None),
            ("http://api.example", "HTTP_PROXY=gate:1 HTTPS_PROXY=gate:2", Some("http://gate:1/")),
            ("https://[fd00::1]:6443", "all_proxy=socks5://gate:1080", Some("socks5://gate:1080/")),
        ] {
            assert_eq!(chosen(server, environment).unwrap().as_deref(), expected, "{server} with {environment}");
        }
    }

    #[test]
    fn this_machine_services_and_what_no_proxy_lists_are_reached_directly() {
        for (host, no_proxy, is_direct) in [
            ("127.0.0.1:6443", "", true),
            ("[::1]", "", true),
            ("localhost", "", true),
            ("prometheus", "", true),
            ("prometheus.monitoring.svc", "", true),
            ("prometheus.monitoring.svc.cluster.local", "", true),
            ("api.example", "other.example", false),
            ("api.example", "other,.example", true),
            ("api.example", "*.example", true),
            ("api.example:6443", "api.example:6443", true),
            ("api.example:6443", "api.example:80", false),
            ("10.1.2.3", "10.0.0.0/8", true),
            ("10.1.2.3", "*", true),
            ("[fd00::1]:6443", "fd00::/8", true),
            ("[fd00::1]:6443", "[fd00::1]:6443", true),
        ] {
            let proxy = chosen(&format!("https://{host}"), &format!("HTTPS_PROXY=gate:1 no_proxy={no_proxy}"));
            assert_eq!(proxy.unwrap().is_none(), is_direct, "{host} with {no_proxy}");
        }
    }

    #[test]
    fn a_proxy_of_another_kind_is_refused_without_its_password() {
        assert!(
            chosen("https://api.example", "https_proxy=socks5://me:pw@gate").unwrap_err().contains("has credentials")
        );
        let error = chosen("https://api.example", "https_proxy=socks4://me:sesame@gate").unwrap_err();
        assert!(error.starts_with("https_proxy ") && !error.contains("sesame"), "{error}");
    }
}

//! Keeps other sites from using the console through its user's browser.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

const HEADERS: [(header::HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    // Under `no-referrer`, a browser would hide the origin of the console's own forms.
    (header::REFERRER_POLICY, "same-origin"),
    (header::CACHE_CONTROL, "no-store"),
];

pub async fn check_request(request: Request, next: Next) -> Response {
    let mut response = match refusal(request.method(), request.headers()) {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None => next.run(request).await,
    };
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// A site can point its own name at loopback, but cannot change the Host or the Origin that a browser sends. Any port
/// will do, so that a tunnel works.
fn refusal(method: &Method, headers: &HeaderMap) -> Option<&'static str> {
    let is_loopback = |host: &&str| {
        let name = host.parse::<Authority>().map(|host| host.host().to_ascii_lowercase()).unwrap_or_default();
        !host.contains('@')
            && (name == "localhost" || name.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback()))
    };
    let Some(host) = headers.get(header::HOST).and_then(|host| host.to_str().ok()).filter(is_loopback) else {
        return Some("The console answers only as localhost or a loopback address.\n");
    };
    let is_own = headers.get(header::ORIGIN).map_or(method.is_safe(), |origin| *origin == format!("http://{host}"));
    (!is_own).then_some("The console takes this only from its own pages.\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_is_answered_and_only_its_own_pages_may_act() {
        let cases = [
            (Method::GET, "127.0.0.1:8480", None, true),
            (Method::GET, "LocalHost:9", None, true),
            (Method::POST, "[::1]:8480", Some("http://[::1]:8480"), true),
            (Method::GET, "", None, false),
            (Method::GET, "localhost.example.com", None, false),
            (Method::GET, "example.com@localhost", None, false),
            (Method::POST, "example.com", Some("http://example.com"), false),
            (Method::GET, "localhost:8480", Some("https://example.com"), false),
            (Method::POST, "localhost:8480", Some("http://localhost:3000"), false),
            (Method::POST, "localhost:8480", Some("null"), false),
            (Method::POST, "localhost:8480", None, false),
        ];
        for (method, host, origin, is_served) in cases {
            let each = [(header::HOST, Some(host)), (header::ORIGIN, origin)];
            let headers = each.into_iter().filter_map(|(name, value)| Some((name, value?.parse().unwrap()))).collect();
            assert_eq!(refusal(&method, &headers).is_none(), is_served, "{method} {host} {origin:?}");
        }
    }
}

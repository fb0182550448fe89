//! What every request has to pass, and how a refusal is worded.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use ecost_units::Error;
use schemars::JsonSchema;
use serde::Serialize;

/// An error with its HTTP status.
pub(crate) struct Refusal(pub(crate) StatusCode, pub(crate) Error);

/// Why a request was refused.
#[derive(Serialize, JsonSchema)]
pub(crate) struct Problem {
    /// What is wrong.
    error: String,
    /// What to do about it.
    remedy: String,
    /// The line at fault, in the body or in the file that it carries.
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
}

impl Refusal {
    pub(crate) fn new(status: StatusCode, cause: impl Into<String>, remedy: &str) -> Self {
        Self(status, Error::new(cause, remedy))
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(StatusCode::BAD_REQUEST, error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, error) = self;
        let (cause, remedy) = (error.cause().into(), error.remedy().into());
        let problem = Problem { error: cause, remedy, line: error.line() };
        let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some(challenge);
        (status, challenge, Json(problem)).into_response()
    }
}

/// Lets a request through with the token. Without a token it must be addressed to loopback and
/// come from no web page, since any site can make a browser on this host send requests.
pub(crate) async fn admit(
    State(token): State<Option<Arc<str>>>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let headers = request.headers();
    match token {
        Some(token) if !bears(headers, &token) => Err(Refusal::new(
            StatusCode::UNAUTHORIZED,
            "the token is missing or wrong",
            "send `Authorization: Bearer TOKEN`",
        )),
        None if !is_local(headers) => Err(Refusal::new(
            StatusCode::FORBIDDEN,
            "the request names another host, or comes from a web page",
            "address it to localhost, or start the service with a token",
        )),
        _ => Ok(next.run(request).await),
    }
}

/// The answer to whatever another user asks of a service that is not shared.
pub(crate) async fn refuse_other_user() -> Refusal {
    Refusal::new(
        StatusCode::FORBIDDEN,
        "the service answers only the user who started it",
        "start your own, or ask its owner to start it with a token or --all-users",
    )
}

/// Compares every byte, so that the time taken does not tell how many were right.
fn bears(headers: &HeaderMap, token: &str) -> bool {
    let offered = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    offered.and_then(|value| value.split_once(' ')).is_some_and(|(scheme, offered)| {
        let differences = offered.bytes().zip(token.bytes()).map(|(a, b)| a ^ b);
        let differing = differences.fold(0, |all, bits| std::hint::black_box(all | bits));
        scheme.eq_ignore_ascii_case("bearer") && offered.len() == token.len() && differing == 0
    })
}

fn is_local(headers: &HeaderMap) -> bool {
    let is_loopback = |authority: Authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost")
            || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    };
    let host = headers.get(header::HOST).map(|host| Authority::try_from(host.as_bytes()));
    !headers.contains_key(header::ORIGIN) && host.is_none_or(|host| host.is_ok_and(is_loopback))
}

//! Requests to the service: `METHOD URI`, headers, an empty line and the body. No socket is opened.
#![no_main]

use std::sync::LazyLock;

use axum::body::Body;
use axum::http::{Request, StatusCode};
use libfuzzer_sys::Corpus;
use tower_service::Service as _;

static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap());

/// The service without a token and with one, on the seeds of the `model` target.
static ROUTERS: LazyLock<[axum::Router; 2]> = LazyLock::new(|| {
    let models = concat!(env!("CARGO_MANIFEST_DIR"), "/seeds/model");
    [None, Some(TOKEN)]
        .map(|token| ecost_server::router(models.as_ref(), token.map(Into::into)).unwrap())
});
const TOKEN: &str = "0123456789abcdef";

fn request(text: &str) -> Option<Request<Body>> {
    let (head, body) = text.split_once("\n\n")?;
    let mut lines = head.lines();
    let (method, uri) = lines.next()?.split_once(' ')?;
    // A search takes a second, in which a thousand other inputs could be tried.
    if uri.contains("schedule") && !body.starts_with(r#"{"effort": 0,"#) {
        return None;
    }
    let headers = lines.filter_map(|line| line.split_once(": "));
    let start = Request::builder().method(method).uri(uri);
    let head = headers.fold(start, |head, (name, value)| head.header(name, value));
    head.body(Body::from(body.to_owned())).ok()
}

libfuzzer_sys::fuzz_target!(|text: &str| -> Corpus {
    let Some(request) = request(text) else { return Corpus::Reject };
    let guarded = request.headers().contains_key("authorization");
    let has_body = request.method() != "HEAD";
    let mut router = ROUTERS[usize::from(guarded)].clone();
    let (status, body) = RUNTIME.block_on(async {
        let response = router.call(request).await.unwrap();
        (response.status(), axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap())
    });
    assert!(!status.is_server_error());
    assert!(!guarded || text.contains(TOKEN) || status == StatusCode::UNAUTHORIZED);
    if has_body {
        let answer: serde_json::Value = serde_json::from_slice(&body).unwrap();
        assert_eq!(answer.get("remedy").is_some(), !status.is_success());
    }
    Corpus::Keep
});

//! Requests to the service: `METHOD URI`, headers, an empty line and the body. No socket is opened.
#![no_main]
#![allow(dead_code)]

use std::sync::LazyLock;

use axum::body::Body;
use axum::http::{Request, StatusCode};
use libfuzzer_sys::Corpus;
use tower_service::Service as _;

// The service is part of the binary, so its modules are included under the paths that they expect.
#[path = "../../scheduler-cli/src/files.rs"]
mod files;
#[path = "../../scheduler-cli/src/output.rs"]
mod output;
#[path = "../../scheduler-cli/src/table.rs"]
mod table;
#[path = "../../scheduler-cli/src/commands"]
mod commands {
    pub(crate) mod planning {
        mod file_sizes;
        mod model_costs;
        pub(crate) use model_costs::ModelCosts;
    }

    pub(crate) mod queueing {
        use ecost_scheduler::queue::Waits;

        pub(crate) fn learn_waits(_: &std::path::Path, _: f64) -> ecost_units::Result<Waits> {
            panic!("the service opened a queue's log")
        }
    }

    #[path = "presenting/serve"]
    pub(crate) mod serve {
        mod answers;
        mod catalog;
        mod guard;
        mod openapi;
        mod routes;
        mod schedule;

        pub(crate) fn router(folder: &str, token: Option<&str>) -> axum::Router {
            let catalog = catalog::Folder::open(folder.as_ref()).unwrap().catalog();
            routes::router(
                std::sync::Arc::new(routes::Service::new(catalog)),
                token.map(Into::into),
            )
        }
    }
}

static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap());

/// The service without a token and with one, on the seeds of the `model` target.
static ROUTERS: LazyLock<[axum::Router; 2]> = LazyLock::new(|| {
    let models = concat!(env!("CARGO_MANIFEST_DIR"), "/seeds/model");
    [None, Some(TOKEN)].map(|token| commands::serve::router(models, token))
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

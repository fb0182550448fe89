//! The service's paths, and its limits on size and concurrent work.

use std::sync::{Arc, PoisonError, RwLock};
use std::time::Duration;

use axum::extract::rejection::QueryRejection;
use axum::extract::{DefaultBodyLimit, FromRequest, Query, Request, State};
use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router, middleware};
use ecost_scheduler::Plan;
use ecost_units::{Bytes, Error, Result, text};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Semaphore;
use tokio::task::JoinError;

use crate::answers::{self, PredictRequest, Predictions, WhatIf, WhatIfRequest};
use crate::catalog::Catalog;
use crate::guard::{self, Refusal};
use crate::openapi;
use crate::schedule::{self, ScheduleRequest};

/// The largest body of a question about a model, and of one that carries a workflow.
const MOST_BYTES: (usize, usize) = (64 << 10, 2 << 20);
/// How long a client may take to send a head, and again a body.
pub(crate) const PATIENCE: Duration = Duration::from_secs(10);
/// The slow requests that may be at work or waiting. One is worked on at a time.
const MOST_SLOW: usize = 16;

type Shared = State<Arc<Service>>;
type Answer<T> = Result<Json<T>, Refusal>;

pub(crate) struct Service {
    catalog: RwLock<Arc<Catalog>>,
    queue: Arc<Semaphore>,
    worker: Arc<Semaphore>,
}

impl Service {
    pub(crate) fn new(catalog: Catalog) -> Self {
        let [queue, worker] = [MOST_SLOW, 1].map(|places| Arc::new(Semaphore::new(places)));
        Self { catalog: RwLock::new(Arc::new(catalog)), queue, worker }
    }

    pub(crate) fn replace(&self, catalog: Catalog) {
        *self.catalog.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(catalog);
    }

    fn catalog(&self) -> Arc<Catalog> {
        self.catalog.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Does work that may take seconds on a thread of its own, so that predictions go on.
    async fn slowly<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Catalog) -> Result<T> + Send + 'static,
    ) -> Answer<T> {
        let busy = || {
            let cause = format!("{MOST_SLOW} schedules and what-ifs are waiting already");
            Refusal::new(StatusCode::SERVICE_UNAVAILABLE, cause, "try again in a few seconds")
        };
        let place = self.queue.clone().try_acquire_owned().map_err(|_| busy())?;
        let turn = self.worker.clone().acquire_owned().await.map_err(|_| busy())?;
        let catalog = self.catalog();
        // The permits go with the work, which goes on even if its client hangs up.
        let done = tokio::task::spawn_blocking(move || (work(&catalog), place, turn).0).await;
        let crashed = |error: JoinError| Error::new(error.to_string(), "report this as a bug");
        Ok(Json(done.map_err(|error| Refusal(StatusCode::INTERNAL_SERVER_ERROR, crashed(error)))??))
    }
}

pub(crate) fn router(service: Arc<Service>, token: Option<String>) -> Router {
    let refuse = |status, cause: &'static str| {
        move || async move { Refusal::new(status, cause, "/openapi.json describes the service") }
    };
    Router::new()
        .route("/openapi.json", get(async || Json(openapi::description())))
        .route("/v1/health", get(async || Json(serde_json::json!({ "status": "ok" }))))
        .route("/v1/models", get(async |s: Shared| Json(answers::models(&s.catalog()))))
        .route("/v1/machines", get(async |s: Shared| Json(answers::machines(&s.catalog()))))
        .route("/v1/predict", get(predict_from_query).post(predict))
        .route("/v1/what-if", post(what_if))
        .route("/v1/schedule", post(schedule).layer(DefaultBodyLimit::max(MOST_BYTES.1)))
        .fallback(refuse(StatusCode::NOT_FOUND, "there is no such path"))
        .method_not_allowed_fallback(refuse(StatusCode::METHOD_NOT_ALLOWED, "the method is wrong"))
        .layer(DefaultBodyLimit::max(MOST_BYTES.0))
        .layer(middleware::from_fn_with_state(token.map(Arc::<str>::from), guard::admit))
        .with_state(service)
}

/// A JSON body, whatever type the client calls it. A misspelt key gets a suggestion.
struct Body<T>(T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Refusal;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refusal> {
        let read = tokio::time::timeout(PATIENCE, axum::body::Bytes::from_request(request, state));
        let late =
            |_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body is late", "send it again");
        let bytes = read.await.map_err(late)?.map_err(|rejection| {
            let [small, large] = [MOST_BYTES.0, MOST_BYTES.1].map(|most| Bytes(most as u64));
            let remedy = format!("send at most {small}, or {large} to /v1/schedule");
            Refusal::new(rejection.status(), rejection.body_text(), &remedy)
        })?;
        Ok(Self(text::from_json(&text::decode(bytes.to_vec())?)?))
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PredictQuery {
    model: String,
    at: Option<String>,
    machine: Option<String>,
}

async fn predict_from_query(
    service: Shared,
    query: Result<Query<PredictQuery>, QueryRejection>,
) -> Answer<Predictions> {
    let misread = |rejection: QueryRejection| {
        text::from_serde(&rejection.body_text(), "write ?model=NAME&at=n=2000&machine=NAME")
    };
    let Query(PredictQuery { model, at, machine }) = query.map_err(misread)?;
    let at = at.map(|at| at.parse()).transpose()?.unwrap_or_default();
    predict(service, Body(PredictRequest { model, at, machines: machine.into_iter().collect() }))
        .await
}

async fn predict(service: Shared, Body(request): Body<PredictRequest>) -> Answer<Predictions> {
    Ok(Json(answers::predict(&service.catalog(), &request)?))
}

async fn what_if(service: Shared, Body(request): Body<WhatIfRequest>) -> Answer<WhatIf> {
    service.slowly(move |catalog| answers::what_if(catalog, &request)).await
}

async fn schedule(service: Shared, Body(request): Body<ScheduleRequest>) -> Answer<Plan> {
    service.slowly(move |catalog| schedule::plan(catalog, &request)).await
}

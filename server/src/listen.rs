//! The connections, and the watch on the folder.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::catalog::Folder;
use crate::guard;
use crate::owner::Owner;
use crate::routes::{PATIENCE, Service};

/// Further clients wait in the kernel's backlog.
const MOST_CONNECTIONS: usize = 256;
const MOST_HEAD_BYTES: usize = 16 << 10;
const RESCAN: Duration = Duration::from_secs(1);

pub(crate) fn watch(mut folder: Folder, service: Arc<Service>) {
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(RESCAN);
            // While the folder cannot be listed, what it last held stays on offer.
            if folder.refresh().unwrap_or(false) {
                service.replace(folder.catalog());
            }
        }
    });
}

/// `axum::serve` would take any number of connections, and wait for ever for a request's head.
/// With an `owner`, other users are refused.
pub(crate) async fn accept(listener: TcpListener, router: Router, owner: Option<Owner>) {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MOST_HEAD_BYTES);
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, peer)) = listener.accept().await else {
            // Out of file descriptors, most likely, which closing connections will mend.
            tokio::time::sleep(Duration::from_millis(50)).await;
            continue;
        };
        let (mut http, mut router) = (http.clone(), router.clone());
        tokio::spawn(async move {
            if let Some(owner) = owner
                && !tokio::task::spawn_blocking(move || owner.has(peer)).await.unwrap_or(false)
            {
                router = Router::new().fallback(guard::refuse_other_user);
                http.keep_alive(false);
            }
            let service = TowerToHyperService::new(router);
            // A client that hangs up or talks nonsense is no concern of the others.
            let _ = http.serve_connection(TokioIo::new(stream), service).await;
            drop(place);
        });
    }
}

//! `/healthz`, `/readyz` and `/metrics`.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;

use super::metrics;
use crate::error::Failure;
use crate::node::Node;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub(crate) async fn bind(address: Option<&str>) -> Result<Option<TcpListener>, Failure> {
    let Some(address) = address else {
        return Ok(None);
    };
    let bound = match address
        .strip_prefix(':')
        .and_then(|port| port.parse::<u16>().ok())
    {
        // IPv6's wildcard takes IPv4 too, but a kernel may have no IPv6.
        Some(port) => match TcpListener::bind(("::", port)).await {
            Err(_) => TcpListener::bind(("0.0.0.0", port)).await,
            bound => bound,
        },
        None => TcpListener::bind(address).await,
    };
    let listener = bound.map_err(|error| Failure::Listen(address.to_owned(), error))?;
    if let Ok(address) = listener.local_addr() {
        tracing::info!(%address, "listening");
    }
    Ok(Some(listener))
}

pub(super) async fn serve(node: &Arc<Node>, listener: Option<TcpListener>) {
    let Some(listener) = listener else { return };
    // This runs on the thread that answers the runtime, so any reply shows that the thread is alive. An outage
    // elsewhere never fails it: a restart would mend nothing, and leave new containers unpinned meanwhile.
    let alive = async || "ok\n";
    let routes = Router::new()
        .route("/healthz", get(alive))
        .route("/readyz", get(ready))
        .route("/metrics", get(scrape));
    if let Err(error) = axum::serve(listener, routes.with_state(node.clone())).await {
        tracing::error!("cannot serve health and metrics: {error}");
    }
}

async fn ready(State(node): State<Arc<Node>>) -> impl IntoResponse {
    let unmet = node.readiness.unmet();
    let (status, mut body) = if unmet.is_empty() {
        (StatusCode::OK, "ok\n".to_owned())
    } else {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            unmet
                .iter()
                .map(|need| format!("waiting for {need}\n"))
                .collect(),
        )
    };
    body.extend(
        node.notices
            .current()
            .iter()
            .map(|notice| format!("{}: {}\n", notice.reason, notice.message)),
    );
    (status, body)
}

async fn scrape(State(node): State<Arc<Node>>) -> impl IntoResponse {
    metrics::render(&node)
        .map(|text| ([(header::CONTENT_TYPE, OPEN_METRICS)], text))
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

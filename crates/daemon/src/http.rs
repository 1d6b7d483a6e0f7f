//! `/healthz`, `/readyz` and `/metrics`.

use std::fmt;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::get;
use tokio::net::TcpListener;

use crate::StartError;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What a daemon says about itself.
pub trait Health: Send + Sync + 'static {
    /// What it waits for. Empty means ready.
    fn unmet(&self) -> Vec<String>;
    /// Further lines for `/readyz`, which do not make it fail.
    fn remarks(&self) -> Vec<String>;
    /// Its metrics, as OpenMetrics text.
    fn metrics(&self) -> Result<String, fmt::Error>;
}

/// Listens on `HOST:PORT` or `:PORT`.
pub async fn bind(address: &str) -> Result<TcpListener, StartError> {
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
    bound.map_err(|error| StartError::Listen(address.to_owned(), error))
}

/// A listener for [`serve`], if there is an address.
pub async fn listen(address: Option<&str>) -> Result<Option<TcpListener>, StartError> {
    let Some(address) = address else {
        return Ok(None);
    };
    let listener = bind(address).await?;
    if let Ok(address) = listener.local_addr() {
        tracing::info!(%address, "listening");
    }
    Ok(Some(listener))
}

/// Serves the three pages. It returns only where there is no listener.
pub async fn serve<H: Health>(health: &Arc<H>, listener: Option<TcpListener>) {
    let Some(listener) = listener else { return };
    // This runs on the daemon's one thread, so any reply shows that the thread is alive. An outage elsewhere never
    // fails it: a restart would mend nothing.
    let alive = async || "ok\n";
    let routes = Router::new()
        .route("/healthz", get(alive))
        .route("/readyz", get(ready::<H>))
        .route("/metrics", get(scrape::<H>));
    if let Err(error) = axum::serve(listener, routes.with_state(health.clone())).await {
        tracing::error!("cannot serve health and metrics: {error}");
    }
}

async fn ready<H: Health>(State(health): State<Arc<H>>) -> impl IntoResponse {
    let unmet = health.unmet();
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
    body.extend(health.remarks().iter().map(|line| format!("{line}\n")));
    (status, body)
}

async fn scrape<H: Health>(State(health): State<Arc<H>>) -> impl IntoResponse {
    health
        .metrics()
        .map(|text| ([(header::CONTENT_TYPE, OPEN_METRICS)], text))
        .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

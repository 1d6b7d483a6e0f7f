//! The webhook's HTTPS server.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use numaloom_daemon::describe;
use rustls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::Controller;
use crate::certificate::{Serving, provider};

/// A review holds up to two pods, and the API server takes none of more than 3 MiB.
const MAX_BODY_BYTES: usize = 7 << 20;
/// The API server's deadline. Nothing that takes longer is of use to it.
const PATIENCE: Duration = Duration::from_secs(10);
/// The API server closes an idle connection after 90 s. If we closed first, a call could be lost in that instant.
const IDLE: Duration = Duration::from_secs(120);

pub(crate) fn acceptor(serving: Arc<Serving>) -> Result<TlsAcceptor, rustls::Error> {
    let config = ServerConfig::builder_with_provider(Arc::new(provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(serving);
    Ok(Arc::new(config).into())
}

/// Serves until `stop` changes, and then until the calls in progress are answered.
pub(crate) async fn serve(
    controller: &Arc<Controller>,
    listener: TcpListener,
    acceptor: TlsAcceptor,
    mut stop: watch::Receiver<()>,
) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) => {
                    connections.spawn(converse(controller.clone(), acceptor.clone(), stream, stop.clone()));
                }
                Err(error) => {
                    tracing::warn!("the webhook cannot accept a connection: {error}");
                    sleep(Duration::from_millis(100)).await;
                }
            },
            Some(_) = connections.join_next() => {}
            _ = stop.changed() => break,
        }
    }
    drop(listener);
    let _ = timeout(PATIENCE, connections.join_all()).await;
}

async fn converse(
    controller: Arc<Controller>,
    acceptor: TlsAcceptor,
    stream: TcpStream,
    mut stop: watch::Receiver<()>,
) {
    // Without it, answers are only later.
    let _ = stream.set_nodelay(true);
    let stream = match timeout(PATIENCE, acceptor.accept(stream)).await {
        Ok(Ok(stream)) => stream,
        Ok(Err(error)) => return tracing::debug!("a TLS handshake failed: {error}"),
        Err(_) => return,
    };
    let service = service_fn(|request| async {
        Ok::<_, Infallible>(answer(&controller, request).await.unwrap_or_else(refusal))
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE)
            .serve_connection(TokioIo::new(stream), service)
    );
    let ended = tokio::select! {
        ended = &mut connection => ended,
        _ = stop.changed() => {
            connection.as_mut().graceful_shutdown();
            connection.await
        }
    };
    if let Err(error) = ended {
        tracing::debug!("a connection broke: {}", describe(&error));
    }
}

async fn answer(
    controller: &Controller,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, (StatusCode, String)> {
    if request.method() != Method::POST {
        let hint = "POST an AdmissionReview".to_owned();
        return Err((StatusCode::METHOD_NOT_ALLOWED, hint));
    }
    let body = Limited::new(request.into_body(), MAX_BODY_BYTES).collect();
    let body = (timeout(PATIENCE, body).await)
        .map_err(|error| (StatusCode::REQUEST_TIMEOUT, error.to_string()))?
        .map_err(|error| match error.downcast_ref::<LengthLimitError>() {
            Some(_) => (StatusCode::PAYLOAD_TOO_LARGE, error.to_string()),
            None => (StatusCode::BAD_REQUEST, error.to_string()),
        })?;
    let review = super::review(&controller.index, &controller.metrics, &body.to_bytes()).await;
    let review = review.map_err(|error| {
        let problem = format!("this is not an AdmissionReview of a pod: {error}");
        (StatusCode::BAD_REQUEST, problem)
    })?;
    let mut response = Response::new(Full::from(review));
    let json = HeaderValue::from_static("application/json");
    response.headers_mut().insert(header::CONTENT_TYPE, json);
    Ok(response)
}

fn refusal((status, text): (StatusCode, String)) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(text + "\n"));
    *response.status_mut() = status;
    response
}

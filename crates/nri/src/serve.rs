//! One connection to the runtime, from registration to its end.

mod dispatch;

use std::convert::Infallible;
use std::path::Path;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::time::{Instant, timeout_at};

use crate::api::calls::{
    CONFIGURE, REGISTER_PLUGIN, RUNTIME_SERVICE, RegisterRequest, SHUTDOWN, SYNCHRONIZE,
};
use crate::transport::{Channel, PLUGIN_READ_LIMIT, REQUEST, RESPONSE, Transport};
use crate::ttrpc::{Request, Response, decode, unexpected};
use crate::{Error, Plugin, Registration};
use dispatch::Dispatcher;

/// A runtime takes in new plugins one at a time, and gives each several seconds.
const REGISTRATION_LIMIT: Duration = Duration::from_secs(30);
/// Registration is the only call that we make.
const REGISTRATION_STREAM: u32 = 1;

/// Connects to the runtime's `socket`, registers `plugin` and serves it until the connection ends.
/// Returns why it ended. Dropping the future hangs up.
///
/// Containers start without the plugin while it is away, so call this again soon.
pub async fn serve<P: Plugin + ?Sized>(
    socket: &Path,
    registration: &Registration,
    plugin: &P,
) -> Error {
    if let Err(error) = registration.check() {
        return error;
    }
    match UnixStream::connect(socket).await {
        Ok(stream) => {
            let Err(error) = run(stream, registration, plugin).await;
            error
        }
        Err(error) => Error::Socket {
            operation: "connect to",
            path: socket.to_owned(),
            error,
        },
    }
}

async fn run<P: Plugin + ?Sized>(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    registration: &Registration,
    plugin: &P,
) -> Result<Infallible, Error> {
    let mut transport = Transport::new(socket, PLUGIN_READ_LIMIT);
    let mut dispatcher = Dispatcher::new(plugin, registration.event_mask());
    let hello = RegisterRequest {
        name: registration.name.clone(),
        index: format!("{:02}", registration.index),
    };
    let hello = Request::new(RUNTIME_SERVICE, REGISTER_PLUGIN, &hello);
    transport
        .send(&hello.to_message(Channel::Runtime, REGISTRATION_STREAM))
        .await?;

    let mut configure_by = Some(Instant::now() + REGISTRATION_LIMIT);
    loop {
        let message = match configure_by {
            Some(deadline) => timeout_at(deadline, transport.receive())
                .await
                .map_err(|_| Error::RegistrationTimedOut)??,
            None => transport.receive().await?,
        };
        // Configure may come before the answer to our registration, so one loop takes both.
        match (message.channel, message.kind, message.stream) {
            (Channel::Runtime, RESPONSE, REGISTRATION_STREAM) => {
                decode::<Response>(message.body)?.into_payload(REGISTER_PLUGIN)?;
            }
            (Channel::Plugin, REQUEST, stream) => {
                let request: Request = decode(message.body)?;
                let response = Response::new(dispatcher.answer(&request));
                transport
                    .send(&response.to_message(Channel::Plugin, stream))
                    .await?;
                match request.method.as_str() {
                    CONFIGURE => {
                        response.into_payload(CONFIGURE)?;
                        configure_by = None;
                    }
                    // After a failure a runtime may keep the connection, and never use it again.
                    SYNCHRONIZE => drop(response.into_payload(SYNCHRONIZE)?),
                    SHUTDOWN => return Err(Error::Shutdown),
                    _ => {}
                }
            }
            _ => return Err(unexpected(&message)),
        }
    }
}

#[cfg(test)]
mod tests;

//! Two ttrpc connections over one socket.
//!
//! ```text
//! frame:    channel u32 | length u32 | a piece of that channel's byte stream
//! message:  length u32 | stream u32 | kind u8 | flags u8 | protobuf
//! ```
//!
//! Numbers are big-endian. A message may span frames, and a frame may hold several messages.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::Error;

const FRAME_HEADER_BYTES: usize = 8;
const MESSAGE_HEADER_BYTES: usize = 10;
/// ttrpc's limit on a message's protobuf.
pub(crate) const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// A runtime may put a whole message in one frame.
pub(crate) const PLUGIN_READ_LIMIT: usize = MESSAGE_HEADER_BYTES + MAX_MESSAGE_BYTES;
/// A runtime hands each frame whole to a reader with a buffer of this size, and drops the plugin
/// if it does not fit.
pub(crate) const RUNTIME_READ_LIMIT: usize = 4096;

pub(crate) const REQUEST: u8 = 1;
pub(crate) const RESPONSE: u8 = 2;

/// Named after the side that serves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Channel {
    Plugin = 1,
    Runtime = 2,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Message {
    pub(crate) channel: Channel,
    /// Pairs a response with its request. A caller uses rising odd numbers.
    pub(crate) stream: u32,
    pub(crate) kind: u8,
    pub(crate) body: Bytes,
}

/// After an error, or a cancelled call, it has lost its place and must be dropped.
#[derive(Debug)]
pub(crate) struct Transport<S> {
    socket: BufReader<S>,
    read_limit: usize,
    /// The bytes of each channel that are not yet a whole message.
    pending: [(Channel, BytesMut); 2],
}

impl<S: AsyncRead + AsyncWrite + Unpin> Transport<S> {
    /// `read_limit` is the largest frame payload that the other side may send.
    pub(crate) fn new(socket: S, read_limit: usize) -> Self {
        let pending = [Channel::Plugin, Channel::Runtime].map(|channel| (channel, BytesMut::new()));
        Self {
            socket: BufReader::new(socket),
            read_limit,
            pending,
        }
    }

    pub(crate) async fn send(&mut self, message: &Message) -> Result<(), Error> {
        self.socket
            .write_all(&frames(message)?)
            .await
            .map_err(Error::from_io)
    }

    pub(crate) async fn receive(&mut self) -> Result<Message, Error> {
        loop {
            for (channel, pending) in &mut self.pending {
                if let Some(message) = take_message(*channel, pending)? {
                    return Ok(message);
                }
            }
            self.read_frame().await?;
        }
    }

    async fn read_frame(&mut self) -> Result<(), Error> {
        let id = self.socket.read_u32().await.map_err(Error::from_io)?;
        let length = self.socket.read_u32().await.map_err(Error::from_io)? as usize;
        check_length("frame", length, self.read_limit)?;
        // Like the runtimes, we skip the frames of a channel that we do not know.
        let mut skipped = BytesMut::new();
        let known = self
            .pending
            .iter_mut()
            .find(|(channel, _)| *channel as u32 == id);
        let buffer = known.map_or(&mut skipped, |(_, pending)| pending);
        let start = buffer.len();
        buffer.resize(start + length, 0);
        self.socket
            .read_exact(&mut buffer[start..])
            .await
            .map(drop)
            .map_err(Error::from_io)
    }
}

/// The message cut into frames, each within the runtime's limit even with its header counted.
#[expect(
    clippy::cast_possible_truncation,
    reason = "both lengths are within limits"
)]
fn frames(message: &Message) -> Result<Vec<u8>, Error> {
    check_length("message", message.body.len(), MAX_MESSAGE_BYTES)?;
    let mut bytes = Vec::with_capacity(MESSAGE_HEADER_BYTES + message.body.len());
    bytes.put_u32(message.body.len() as u32);
    bytes.put_u32(message.stream);
    bytes.put_slice(&[message.kind, 0]);
    bytes.put_slice(&message.body);

    let mut frames = Vec::new();
    for piece in bytes.chunks(RUNTIME_READ_LIMIT - FRAME_HEADER_BYTES) {
        frames.put_u32(message.channel as u32);
        frames.put_u32(piece.len() as u32);
        frames.put_slice(piece);
    }
    Ok(frames)
}

fn take_message(channel: Channel, pending: &mut BytesMut) -> Result<Option<Message>, Error> {
    let Some(mut header) = pending.get(..MESSAGE_HEADER_BYTES) else {
        return Ok(None);
    };
    let (length, stream, kind) = (header.get_u32() as usize, header.get_u32(), header.get_u8());
    check_length("message", length, MAX_MESSAGE_BYTES)?;
    if pending.len() < MESSAGE_HEADER_BYTES + length {
        return Ok(None);
    }
    pending.advance(MESSAGE_HEADER_BYTES);
    let body = pending.split_to(length).freeze();
    if pending.is_empty() {
        // Lets go of the megabytes that a synchronization took.
        *pending = BytesMut::new();
    }
    Ok(Some(Message {
        channel,
        stream,
        kind,
        body,
    }))
}

fn check_length(what: &str, length: usize, limit: usize) -> Result<(), Error> {
    if length > limit {
        return Err(Error::Protocol(format!(
            "a {what} of {length} bytes is over the limit of {limit}"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests;

//! The envelopes of unary ttrpc calls.

use bytes::Bytes;
use prost::Message as _;

use crate::Error;
use crate::transport::{Channel, MAX_MESSAGE_BYTES, Message, REQUEST, RESPONSE};

#[derive(prost::Message)]
pub(crate) struct Request {
    #[prost(string, tag = "1")]
    pub(crate) service: String,
    #[prost(string, tag = "2")]
    pub(crate) method: String,
    #[prost(bytes = "bytes", tag = "3")]
    pub(crate) payload: Bytes,
}

#[derive(prost::Message)]
pub(crate) struct Response {
    #[prost(message, optional, tag = "1")]
    pub(crate) status: Option<Status>,
    #[prost(bytes = "bytes", tag = "2")]
    payload: Bytes,
}

#[derive(Clone, prost::Message)]
pub(crate) struct Status {
    #[prost(int32, tag = "1")]
    pub(crate) code: i32,
    #[prost(string, tag = "2")]
    pub(crate) message: String,
}

/// gRPC's status codes, which ttrpc shares.
#[derive(Clone, Copy)]
pub(crate) enum Code {
    Unknown = 2,
    InvalidArgument = 3,
    ResourceExhausted = 8,
    Unimplemented = 12,
}

impl Status {
    pub(crate) fn new(code: Code, message: impl ToString) -> Self {
        Self {
            code: code as i32,
            message: message.to_string(),
        }
    }
}

impl Request {
    pub(crate) fn new(service: &str, method: &str, payload: &impl prost::Message) -> Self {
        Self {
            service: service.to_owned(),
            method: method.to_owned(),
            payload: payload.encode_to_vec().into(),
        }
    }

    pub(crate) fn to_message(&self, channel: Channel, stream: u32) -> Message {
        Message {
            channel,
            stream,
            kind: REQUEST,
            body: self.encode_to_vec().into(),
        }
    }
}

impl Response {
    /// A reply that ttrpc could not carry becomes an error reply.
    pub(crate) fn new(reply: Result<Vec<u8>, Status>) -> Self {
        let failure = |status| Self {
            status: Some(status),
            payload: Bytes::new(),
        };
        // Older ttrpc clients want a status on success too.
        let success = |payload: Vec<u8>| Self {
            status: Some(Status::default()),
            payload: payload.into(),
        };
        let response = reply.map_or_else(failure, success);
        match response.encoded_len() {
            ..=MAX_MESSAGE_BYTES => response,
            length => failure(Status::new(
                Code::ResourceExhausted,
                format!("a reply of {length} bytes is over the limit of {MAX_MESSAGE_BYTES}"),
            )),
        }
    }

    pub(crate) fn to_message(&self, channel: Channel, stream: u32) -> Message {
        Message {
            channel,
            stream,
            kind: RESPONSE,
            body: self.encode_to_vec().into(),
        }
    }

    pub(crate) fn into_payload(self, method: &str) -> Result<Bytes, Error> {
        match self.status {
            Some(Status { code, message }) if code != 0 => Err(Error::Failed {
                method: method.to_owned(),
                message,
            }),
            _ => Ok(self.payload),
        }
    }
}

pub(crate) fn decode<M: prost::Message + Default>(bytes: Bytes) -> Result<M, Error> {
    M::decode(bytes).map_err(|error| Error::Protocol(error.to_string()))
}

pub(crate) fn unexpected(message: &Message) -> Error {
    let Message {
        channel,
        stream,
        kind,
        ..
    } = message;
    Error::Protocol(format!(
        "unexpected message of kind {kind} on stream {stream} of the {channel:?} service"
    ))
}

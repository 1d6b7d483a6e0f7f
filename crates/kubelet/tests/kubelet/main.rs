//! The crate's public API, against real sockets and files.
#![cfg(test)]

mod host;
mod plugin;
mod public_files;
mod settings;

//! numaloom's node daemon.

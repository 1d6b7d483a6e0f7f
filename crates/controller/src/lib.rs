//! numaloom's cluster-wide daemon.

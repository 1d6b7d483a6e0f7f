//! The kubelet's plugin protocols and settings.

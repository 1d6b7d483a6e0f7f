//! A library for NRI plugins of containerd and CRI-O.

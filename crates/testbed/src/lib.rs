//! A real control plane and a two-NUMA guest, for tests and the demo.

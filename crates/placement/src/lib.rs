//! Chooses CPUs for claims and records who holds what.

//! Set-up, tests, the demo, the image and benchmarks.

fn main() {}

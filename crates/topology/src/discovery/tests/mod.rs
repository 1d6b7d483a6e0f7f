mod broken;
mod cpus;
mod devices;
mod memory;

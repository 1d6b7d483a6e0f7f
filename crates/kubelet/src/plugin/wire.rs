//! The generated gRPC code.
#![allow(unreachable_pub, reason = "the generator makes everything public")]

/// The kind of plugin that the kubelet hands to its DRA manager.
pub const PLUGIN_KIND: &str = "DRAPlugin";
/// The kubelet's name for the DRA v1 service.
pub const DRA_V1: &str = "v1.DRAPlugin";

pub mod dra {
    tonic::include_proto!("k8s.io.kubelet.pkg.apis.dra.v1");
}

pub mod registration {
    tonic::include_proto!("pluginregistration");
}

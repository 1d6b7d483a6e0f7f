//! The generated gRPC code.
#![allow(unreachable_pub, reason = "the generator makes everything public")]

/// The kind of plugin that the kubelet hands to its DRA manager.
pub const PLUGIN_KIND: &str = "DRAPlugin";
/// The kubelet's name for the DRA v1 service.
pub const DRA_V1: &str = "v1.DRAPlugin";
/// Its names for the two versions of the health service.
pub const HEALTH_V1: &str = "v1.DRAResourceHealth";
pub const HEALTH_V1ALPHA1: &str = "v1alpha1.DRAResourceHealth";

pub mod health {
    tonic::include_proto!("health");
}

pub mod health_v1 {
    tonic::include_proto!("v1");
}

pub mod health_v1alpha1 {
    tonic::include_proto!("v1alpha1");
}

pub mod dra {
    tonic::include_proto!("k8s.io.kubelet.pkg.apis.dra.v1");
}

pub mod registration {
    tonic::include_proto!("pluginregistration");
}

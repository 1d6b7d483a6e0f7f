//! Generates the gRPC code, with no need for `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files = protox::compile(
        [
            "dra.proto",
            "health_v1.proto",
            "health_v1alpha1.proto",
            "registration.proto",
        ],
        ["proto"],
    )?;
    tonic_prost_build::configure()
        .build_transport(false)
        .compile_fds(files)?;

    // Its package is `v1`, like that of another of the kubelet's protocols, so it gets a folder of its own.
    let folder = std::path::Path::new(&std::env::var("OUT_DIR")?).join("pod_resources");
    std::fs::create_dir_all(&folder)?;
    tonic_prost_build::configure()
        .build_transport(false)
        .out_dir(folder)
        .compile_fds(protox::compile(["pod_resources.proto"], ["proto"])?)?;
    Ok(())
}

//! Files as distributions and kubelets write them, from `../shared`.

use std::fs;
use std::path::{Path, PathBuf};

use numaloom_kubelet::checkpointed_policies;
use numaloom_topology::Bytes;

use crate::host::{Host, load};

fn shared(folder: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../../../shared/kubelet")
        .join(folder);
    if !path.is_dir() {
        assert_ne!(
            std::env::var("CI").as_deref(),
            Ok("true"),
            "{path:?} is missing"
        );
        eprintln!("skipped: {path:?} is missing");
        return None;
    }
    Some(path)
}

#[test]
fn distributions_configs_are_read() {
    let Some(folder) = shared("config") else {
        return;
    };
    let eks = "--config=/config.json --config-dir=/config.json.d";
    for (name, args, policies, cpus, millicpus, mib) in [
        ("eks-nodeadm", eks, "none None none", "", 70, 993),
        (
            "eks-nodeadm-system-reserved",
            eks,
            "none None none",
            "",
            220,
            993,
        ),
        (
            "gke",
            "--config=/kubelet-config.yaml",
            "none None none",
            "",
            70,
            1836,
        ),
        (
            "kubeadm",
            "--config=/config.yaml",
            "none None none",
            "",
            0,
            100,
        ),
        (
            "openshift-performance-profile",
            "--config=/kubelet.conf",
            "static Static single-numa-node",
            "0",
            1000,
            1100,
        ),
        (
            "openshift-sno",
            "--config=/kubelet.conf --system-reserved=cpu=500m,memory=1Gi",
            "none None none",
            "",
            500,
            1124,
        ),
        (
            "rke2",
            "--config-dir=/kubelet.conf.d",
            "none None none",
            "",
            0,
            0,
        ),
        (
            "rte-example",
            "--config=/config.yaml",
            "static None single-numa-node",
            "1,3",
            2000,
            0,
        ),
    ] {
        let read = load(&folder.join(name), args).unwrap();
        let found = format!(
            "{} {} {}",
            read.cpu_manager_policy(),
            read.memory_manager_policy(),
            read.topology_manager_policy()
        );
        assert_eq!(found, policies, "{name}");
        assert_eq!(read.reserved_cpus().to_string(), cpus, "{name}");
        assert_eq!(read.reserved_millicpus(), millicpus, "{name}");
        assert_eq!(
            read.reserved_memory(Bytes::gib(64)),
            Bytes::mib(mib),
            "{name}"
        );
    }

    // A kubelet, too, would refuse this fragment without a header.
    let fragment =
        fs::read_to_string(folder.join("two-node-reserved-memory/fragment.yaml")).unwrap();
    assert!(
        Host::new()
            .write("k", &fragment)
            .load("--config=k")
            .is_err()
    );
    let read = Host::new()
        .config("k", &fragment)
        .load("--config=k")
        .unwrap();
    let by_node = Vec::from_iter(
        read.reserved_memory_by_node()
            .iter()
            .map(|(id, node)| (id.0, node.memory)),
    );
    assert_eq!(by_node, [(0, Bytes::mib(10496)), (1, Bytes::mib(10496))]);
    assert_eq!(
        (
            read.memory_manager_is_static(),
            read.reserved_memory(Bytes::gib(64))
        ),
        (true, Bytes::mib(4608))
    );
}

#[test]
fn every_checkpoint_version_gives_its_policy() {
    let Some(folder) = shared("state") else {
        return;
    };
    let mut count = 0;
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let name = entry.file_name().into_string().unwrap();
        let file = if name.contains("cpu") {
            "cpu_manager_state"
        } else {
            "memory_manager_state"
        };
        let read = checkpointed_policies(
            Host::new()
                .write(file, fs::read(entry.path()).unwrap())
                .root(),
        )
        .unwrap();
        let policy = read
            .cpu
            .map(|policy| policy.to_string())
            .xor(read.memory.map(|policy| policy.to_string()));
        assert_eq!(
            policy.unwrap().to_lowercase(),
            if name.contains("none") {
                "none"
            } else {
                "static"
            },
            "{name}"
        );
        count += 1;
    }
    assert!(count >= 12);
}

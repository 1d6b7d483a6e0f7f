//! `numaloom export --dry-run`, on Volcano's arguments and on real kubelets' files.

use std::fs;
use std::os::unix::fs::symlink;

use numaloom_testbed::{shared_data, shared_machines};
use serde_json::json;
use tempfile::TempDir;

use super::*;

const STATIC: &str = "cpuManagerPolicy: static";

/// A host with 256 CPUs and no NUMA, in the folders `device` and `kubelet`.
fn host(config: &str, state: &str) -> TempDir {
    let host = TempDir::new().unwrap();
    for (path, content) in [
        ("device/cpu/online", "0-255"),
        ("kubelet/config.yaml", config),
        ("kubelet/cpu_manager_state", state),
    ] {
        let path = host.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    host
}

fn unpinned_host() -> TempDir {
    host(
        "kubeReserved: {cpu: 1}",
        r#"{"policyName":"none","defaultCpuSet":""}"#,
    )
}

/// A later flag beats the same one here.
fn dry_run(host: &TempDir, flags: &str) -> Command {
    let paths = "--root=. --device-path=device --kubelet-conf=kubelet/config.yaml \
                 --cpu-manager-state=kubelet/cpu_manager_state --enable-pod-resource=false";
    let mut command = numaloom();
    command.current_dir(host).env("MY_NODE_NAME", "worker-1");
    command.args(["export", "--dry-run"]);
    command
        .args(paths.split_whitespace())
        .args(flags.split_whitespace());
    command
}

#[test]
fn the_arguments_of_volcanos_manifest_work_without_a_socket() {
    let host = host(
        STATIC,
        r#"{"policyName":"static","defaultCpuSet":"0,4-255"}"#,
    );
    let stock =
        "--logtostderr --pod-resource-sock=podresources --enable-pod-resource=true -v=4 2>&1";
    let output = dry_run(&host, stock).output().unwrap();
    let warnings = String::from_utf8_lossy(&output.stderr);
    assert_eq!(warnings.lines().count(), 1, "{warnings}");
    assert!(warnings.contains("podresources/kubelet.sock"), "{warnings}");

    let object: Value = serde_saphyr::from_slice(&output.stdout).unwrap();
    assert_eq!(object, json(&mut dry_run(&host, "")));
    assert_eq!(object["apiVersion"], "nodeinfo.volcano.sh/v1alpha1");
    assert_eq!(object["metadata"], json!({"name": "worker-1"}));
    assert_eq!(
        object["spec"]["numares"],
        json!({"cpu": {"allocatable": "0,4-255", "capacity": 256}})
    );
}

#[test]
fn flags_take_each_form_that_go_does() {
    let flags = "-v 2 --v=3 --logtostderr=false --alsologtostderr 2>&1 --log_dir /none --stderrthreshold=INFO \
                 --log-flush-frequency 5s --check_period 1m30s --master= --kubeconfig= --kubelet-conf-dir= \
                 --node-name other --res-reserved cpu=1,memory=500Mi, --res-reserved=cpu=2500m --dry-run=T";
    let object = json(&mut dry_run(&unpinned_host(), flags));
    assert_eq!(object["metadata"]["name"], "other");
    assert_eq!(
        object["spec"]["resReserved"],
        json!({"cpu": "2500m", "memory": "500Mi"})
    );
}

#[test]
fn what_volcano_would_choke_on_or_ignore_gets_a_warning() {
    let output = dry_run(
        &unpinned_host(),
        "--res-reserved=pid=100 --numatopology false -o json",
    )
    .output()
    .unwrap();
    let warnings = String::from_utf8_lossy(&output.stderr);
    assert!(warnings.contains("\"pid\" is left out") && warnings.contains("\"false\" is ignored"));
    let object: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(object["spec"]["resReserved"], json!({"cpu": "1"}));
}

#[test]
fn bad_flags_are_named() {
    for (flags, cause) in [
        ("--check-period=3", "such as 3s"),
        ("--check-period=0s", "above zero"),
        ("--check-period=-1s", "above zero"),
        ("--res-reserved=cpu", "form cpu=200m"),
        ("--res-reserved=cpu=-1", "negative"),
        ("--res-reserved=cpu=two", "two"),
        ("--enable-pod-resource=maybe", "maybe"),
        ("--kubelet-config=x", "--kubelet-conf"),
        ("--numatopology=false", "nothing to publish"),
        ("--node-name=Worker", "not a Node's name"),
        ("--node-name= --dry-run=false", "MY_NODE_NAME"),
        ("--device-path=kubelet", "kubelet/cpu\""),
        ("--kubelet-conf=absent.yaml", "absent.yaml"),
    ] {
        let said = refusal(&mut dry_run(&unpinned_host(), flags));
        assert!(said.contains(cause), "{flags}: {said}");
    }
}

#[test]
fn a_broken_file_gives_no_object_and_is_named() {
    let whole = r#"{"policyName":"static","defaultCpuSet":"0-255"}"#;
    for (config, state, cause) in [
        (STATIC, "", "cpu_manager_state: EOF"),
        (STATIC, &whole[..40], "cpu_manager_state: EOF"),
        (STATIC, "[]", "cpu_manager_state: policyName"),
        (
            STATIC,
            r#"{"policyName":"static"}"#,
            "defaultCpuSet: is missing",
        ),
        (
            STATIC,
            &whole.replace("0-255", ""),
            "defaultCpuSet: is empty",
        ),
        (
            STATIC,
            &whole.replace("255", ""),
            "cpu_manager_state: defaultCpuSet",
        ),
        (
            STATIC,
            &whole.replace('}', r#","entries":{"a":{"b":1}}}"#),
            "entries.a.b",
        ),
        (
            STATIC,
            &whole.replace('}', r#","data":"{"}"#),
            "cpu_manager_state: data",
        ),
        ("", whole, "config.yaml: the file is empty"),
        (
            "address: 0.0.0.0",
            whole,
            "config.yaml: apiVersion: is missing",
        ),
        (
            "apiVersion: kubelet.config.k8s.io/v1beta1\ncpuManagerPolicy: static",
            whole,
            "config.yaml: kind",
        ),
    ] {
        let said = refusal(&mut dry_run(&host(config, state), ""));
        assert!(said.contains(cause), "{config} {state}: {said}");
    }
}

#[test]
fn the_kubelets_command_line_is_found_under_the_root() {
    let host = host("", r#"{"policyName":"static","defaultCpuSet":"0-255"}"#);
    let process = host.path().join("proc/900");
    fs::create_dir_all(&process).unwrap();
    fs::write(process.join("comm"), "kubelet\n").unwrap();
    fs::write(process.join("status"), "Uid:\t0\t0\t0\t0\nNSpid:\t900\n").unwrap();
    fs::write(
        process.join("cmdline"),
        "kubelet\0--cpu-manager-policy=static\0--reserved-cpus=0,9\0",
    )
    .unwrap();
    let spec = json(&mut dry_run(&host, "--kubelet-conf="))["spec"].take();
    assert_eq!(spec["policies"]["CPUManagerPolicy"], "static");
    assert_eq!(spec["numares"]["cpu"]["allocatable"], "1-8,10-255");
}

#[test]
fn every_public_config_is_read() {
    let Some(shared) = shared_data() else { return };
    let configs = shared.join("kubelet/config");
    let eks = "--kubelet-conf=@/config.json --kubelet-conf-dir=@/config.json.d";
    let yaml = "--kubelet-conf=@/config.yaml";
    let conf = "--kubelet-conf=@/kubelet.conf";
    let cases = [
        ("eks-nodeadm", eks, "none none 70m 893Mi 0-255"),
        (
            "eks-nodeadm-system-reserved",
            eks,
            "none none 220m 893Mi 0-255",
        ),
        (
            "gke",
            "--kubelet-conf=@/kubelet-config.yaml",
            "none none 70m 1736Mi 0-255",
        ),
        ("kubeadm", yaml, "none none 0 - 0-255"),
        (
            "openshift-performance-profile",
            conf,
            "static single-numa-node 0 1000Mi 1-255",
        ),
        ("openshift-sno", conf, "none none 0 - 0-255"),
        (
            "rke2",
            "--kubelet-conf= --kubelet-conf-dir=@/kubelet.conf.d",
            "none none 0 - 0-255",
        ),
        ("rte-example", yaml, "static single-numa-node 0 - 0,2,4-255"),
        (
            "two-node-reserved-memory",
            "--kubelet-conf=@/fragment.yaml",
            "none none 0 4Gi 0-255",
        ),
    ];
    assert_eq!(fs::read_dir(&configs).unwrap().count(), cases.len());
    for (name, flags, expected) in cases {
        let policy = expected.split(' ').next();
        let host = host(
            "",
            &json!({"policyName": policy, "defaultCpuSet": "0-255"}).to_string(),
        );
        symlink(configs.join(name), host.path().join("@")).unwrap();
        let spec = json(&mut dry_run(&host, flags))["spec"].take();
        let found = [
            "/policies/CPUManagerPolicy",
            "/policies/TopologyManagerPolicy",
            "/resReserved/cpu",
            "/resReserved/memory",
            "/numares/cpu/allocatable",
        ]
        .map(|pointer| spec.pointer(pointer).and_then(Value::as_str).unwrap_or("-"));
        assert_eq!(found.join(" "), expected, "{name}");
    }
}

#[test]
fn every_public_cpu_checkpoint_is_read() {
    let Some(shared) = shared_data() else { return };
    let states = shared.join("kubelet/state");
    let cases = [
        ("cpu-none", "0-255", ""),
        (
            "cpu-v2-256cpu",
            "0,2-127,130-255",
            "c04/node-exporter=129 f32/driver=128 f32/registrar=1",
        ),
        ("cpu-v2-no-entries", "0-63", ""),
        ("cpu-v2-strict-reservation", "2-15,17-31,34-47,49-63", ""),
        (
            "cpu-v2-two-containers",
            "0-1,6-13,18-23",
            "28c/mytestclient=2-3,14-15 28c/mytestclient2=4-5,16-17",
        ),
        (
            "cpu-v2-two-pods",
            "0,10-15,25-31",
            "777/container-1=16-24 fb1/container-1=1-9",
        ),
        ("fixture-cpu-v1", "7-9", ""),
        (
            "fixture-cpu-v3",
            "1-2",
            "pod/container1=5-6 pod/container2=3-4",
        ),
        (
            "fixture-cpu-v4",
            "1-3",
            "pod/container1=4-6 pod/container2=7-9",
        ),
    ];
    let names = fs::read_dir(&states)
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    assert_eq!(
        names
            .filter(|name| name.to_string_lossy().contains("cpu"))
            .count(),
        cases.len()
    );
    for (name, free, held) in cases {
        let config = if name == "cpu-none" {
            "cpuManagerPolicy: none"
        } else {
            STATIC
        };
        let host = host(
            config,
            &fs::read_to_string(states.join(format!("{name}.json"))).unwrap(),
        );
        let spec = json(&mut dry_run(&host, ""))["spec"].take();
        assert_eq!(spec["numares"]["cpu"]["allocatable"], free, "{name}");
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let mut found = Vec::new();
        for pod in spec["podAllocations"].as_array().into_iter().flatten() {
            for container in pod["containerAllocations"].as_array().unwrap() {
                let (name, cpus) = (
                    text(&container["name"]),
                    text(&container["allocations"]["cpu"]),
                );
                found.push(format!("{:.3}/{name}={cpus}", text(&pod["uid"])));
            }
        }
        assert_eq!(found.join(" "), held, "{name}");
    }
}

#[test]
fn a_device_folder_alone_places_the_cpus_as_all_of_sysfs_does() {
    for machine in shared_machines() {
        // As in a container, nothing else of sysfs is near.
        let host = unpinned_host();
        symlink(
            machine.root.join("sys/devices/system"),
            host.path().join("mounted"),
        )
        .unwrap();
        let spec = json(&mut dry_run(&host, "--device-path=mounted"))["spec"].take();
        let detail = spec["cpuDetail"].as_object().unwrap();
        assert_eq!(spec["numares"]["cpu"]["capacity"], detail.len());

        let shown = json(&mut topology_of(&machine.root));
        let cpus = shown["cpus"].as_array().unwrap();
        assert_eq!(detail.len(), cpus.len(), "{}", machine.name);
        for cpu in cpus {
            let lowest = cpus
                .iter()
                .find(|other| other["core"] == cpu["core"])
                .unwrap();
            let ours = &detail[&cpu["id"].to_string()];
            assert_eq!(
                [&ours["numa"], &ours["socket"], &ours["core"]],
                [&cpu["numaNode"], &cpu["package"], &lowest["id"]],
                "{}",
                machine.name
            );
        }
    }
}

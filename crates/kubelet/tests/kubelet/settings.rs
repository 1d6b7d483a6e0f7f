use numaloom_kubelet::{
    CpuManagerPolicy, KubeletSettings, MemoryManagerPolicy, TopologyManagerScope,
    checkpointed_policies, find_kubelet_args,
};
use numaloom_topology::{Bytes, NumaId};

use crate::host::{HEADER, Host};

const CAPACITY: Bytes = Bytes::gib(100);

#[test]
fn drop_ins_beat_the_file_and_flags_beat_both() {
    let host = Host::new();
    host.config(
        "k.yaml",
        "cpuManagerPolicy: none\nkubeReserved: {cpu: 100m, memory: 1Gi}\nsystemReserved: {cpu: 1}",
    )
    .config(
        "d/10.conf",
        "cpuManagerPolicy: static\nkubeReserved: {cpu: overridden}",
    )
    .config(
        "d/20/inner.conf",
        "kubeReserved: {cpu: 200m}\nsystemReserved: {cpu: null}",
    )
    .config("d/20.conf", "kubeReserved: {cpu: 300m}")
    .write("d/30.conf.bak", "not read");
    let file = host.load("--config /k.yaml").unwrap();
    assert_eq!(
        (file.cpu_manager_is_static(), file.reserved_millicpus()),
        (false, 1100)
    );

    let merged = host.load("--config-dir=/d --v 2 --config /k.yaml").unwrap();
    assert_eq!(
        (merged.cpu_manager_is_static(), merged.reserved_millicpus()),
        (true, 300)
    );
    assert_eq!(merged.reserved_memory(CAPACITY), Bytes::mib(1124));
    let sources = |settings: &KubeletSettings| {
        Vec::from_iter(settings.sources().iter().map(ToString::to_string))
    };
    assert_eq!(
        sources(&merged),
        ["/k.yaml", "/d/10.conf", "/d/20/inner.conf", "/d/20.conf"]
    );

    let flags = host.load("--cpu_manager_policy none --kube-reserved=cpu=2 --kube-reserved pid=9, --topology-manager-scope=pod --config=/k.yaml --config_dir /d").unwrap();
    assert_eq!(
        (flags.cpu_manager_is_static(), flags.reserved_millicpus()),
        (false, 2000)
    );
    assert_eq!(
        flags.kube_reserved().memory,
        Bytes::ZERO,
        "a flag replaces the whole map"
    );
    assert_eq!(flags.topology_manager_scope(), TopologyManagerScope::Pod);
    assert_eq!(sources(&flags)[4], "the kubelet's flags");
}

#[test]
fn a_reserved_set_in_a_drop_in_or_a_flag_replaces_the_counts_and_a_change_is_seen() {
    let host = Host::new();
    host.config("k.yaml", "kubeReserved: {cpu: 8}\nreservedSystemCpus: 9")
        .config("d/a.conf", "reservedSystemCPUs: 0-1,4");
    let load = |flags: &str| host.load(&format!("--config=/k.yaml {flags}")).unwrap();
    let reserved = |flags| {
        (
            load(flags).reserved_cpus().to_string(),
            load(flags).reserved_millicpus(),
        )
    };
    assert_eq!(
        reserved(""),
        (String::new(), 8000),
        "keys are case-sensitive"
    );
    assert_eq!(reserved("--config-dir=/d"), ("0-1,4".into(), 3000));
    assert_eq!(
        reserved("--config-dir=/d --reserved-cpus=2 --reserved-cpus 7"),
        ("7".into(), 1000)
    );
    assert_eq!(
        reserved("--config-dir=/d --reserved-cpus="),
        (String::new(), 8000)
    );
    host.config("d/a.conf", "reservedSystemCPUs: 5");
    assert_eq!(reserved("--config-dir=/d"), ("5".into(), 1000));
}

#[test]
fn the_eviction_threshold_is_defaulted_as_the_kubelet_does() {
    let disk = "evictionHard: {nodefs.available: 5%}";
    let merge = "mergeDefaultEvictionSettings: true";
    for (file, drop_in, flags, expected) in [
        ("", "", "", 100 << 20),
        ("evictionHard:", "", "", 100 << 20),
        ("evictionHard: {}", "", "", 0),
        (disk, "", "", 0),
        (&format!("{disk}\n{merge}"), "", "", 100 << 20),
        (
            &format!("evictionHard: {{memory.available: 1Ki}}\n{merge}"),
            "",
            "",
            1024,
        ),
        (disk, merge, "", 0),
        ("", disk, "", 100 << 20),
        ("", "evictionHard: null", "", 0),
        (merge, "", "--eviction-hard=nodefs.available<5%", 0),
        ("", "", "--eviction-hard=memory.available<100%", 0),
        // 80 more than a twentieth, from the kubelet's 32-bit float.
        ("", "", "--eviction-hard memory.available<5%", 5_368_709_200),
        ("", "", "--experimental-allocatable-ignore-eviction", 0),
    ] {
        let host = Host::new();
        host.config("k.yaml", file).config("d/a.conf", drop_in);
        let settings = host
            .load(&format!("{flags} --config=/k.yaml --config-dir=/d"))
            .unwrap();
        assert_eq!(
            settings.reserved_memory(CAPACITY),
            Bytes(expected),
            "{file} | {drop_in} | {flags}"
        );
    }
    assert_eq!(
        Host::new().load("--v=2").unwrap(),
        KubeletSettings::default()
    );
    assert_eq!(
        KubeletSettings::default().reserved_memory(CAPACITY),
        Bytes::ZERO
    );
}

#[test]
fn reserved_memory_is_replaced_as_a_whole() {
    let host = Host::new();
    host.config(
        "k.yaml",
        "reservedMemory: [{numaNode: 3, limits: {memory: 1Gi}}]",
    )
    .config("d/a.conf", "reservedMemory: [{limits: {memory: 2Gi}}]");
    let load = |flags: &str| {
        host.load(&format!("--config=/k.yaml {flags}"))
            .unwrap()
            .reserved_memory_by_node()
            .clone()
    };
    let memory = |flags| {
        Vec::from_iter(
            load(flags)
                .iter()
                .map(|(id, node)| (id.0, node.memory.0 >> 30)),
        )
    };
    assert_eq!(memory("--reserved-memory="), [(3, 1)]);
    assert_eq!(memory("--config-dir=/d"), [(0, 2)]);
    let flags = "--reserved-memory 0:memory=4Gi,hugepages-2Mi=64Mi;1:memory=5Gi --reserved-memory=2:memory=6Gi";
    assert_eq!(memory(flags), [(0, 4), (1, 5), (2, 6)]);
    assert_eq!(
        load(flags)[&NumaId(0)].hugepages,
        [(Bytes::mib(2), Bytes::mib(64))].into()
    );
}

#[test]
fn files_read_the_same_however_they_were_saved() {
    let yaml = format!("# résumé\n---\n{HEADER}reservedSystemCPUs: 9\nreservedSystemCPUs: \"1,3\" # last wins\n---\n").replace('\n', "\r\n");
    let json = "{\n\t\"kind\":\t\"KubeletConfiguration\",\n\t\"apiVersion\":\"kubelet.config.k8s.io\\/v1beta1\",\n\t\"reservedSystemCPUs\": \"1,3\"\n}";
    for text in [yaml.as_str(), json] {
        let marked = format!("\u{feff}{text}");
        let utf16: Vec<u8> = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), marked.as_bytes(), &utf16] {
            let settings = Host::new().write("k", bytes).load("--config=k").unwrap();
            assert_eq!(settings.reserved_cpus().to_string(), "1,3");
        }
    }
}

#[test]
fn errors_name_the_file_and_field_or_the_flag() {
    let check = |host: &Host, args: &str, expected: &str| {
        let error = host.load(args).unwrap_err().to_string();
        assert!(
            error.contains(expected) && !error.contains(char::is_control),
            "{error}"
        );
    };
    for (fields, expected) in [
        (
            "cpuManagerPolicy: Static",
            "/d/a.conf: cpuManagerPolicy: \"Static\" is not one of none, static",
        ),
        (
            "kubeReserved: {memory: 1GB}",
            "/d/a.conf: kubeReserved.memory: \"1GB\" is not a quantity",
        ),
        (
            "systemReserved: {cpu: -1}",
            "systemReserved.cpu: -1 is negative",
        ),
        ("systemReserved: [1]", "systemReserved: must be a map"),
        ("systemReserved: {\"\\e[2J\": []}", "must be a string"),
        ("reservedSystemCPUs: 3-1", "/d/a.conf: reservedSystemCPUs: "),
        ("reservedSystemCpus: 1", "spell it reservedSystemCPUs"),
        (
            "evictionHard: {memory.available: NaN%}",
            "evictionHard.memory.available: ",
        ),
        (
            "reservedMemory: [{numaNode: -1, limits: {memory: 1}}]",
            "reservedMemory[0].numaNode: ",
        ),
        (
            "reservedMemory: [{limits: {cpu: 1}}]",
            "reservedMemory[0].limits.cpu: ",
        ),
    ] {
        check(
            Host::new().config("d/a.conf", fields),
            "--config-dir=/d",
            expected,
        );
    }
    for (text, expected) in [
        ("", "/k: the file is empty"),
        ("// a comment\n{}", "/k: the file does not start with a map"),
        ("# nothing\n", "/k: the file is empty"),
        (&HEADER[..42], "/k: kind: is missing"),
        (&HEADER[..55], "/k: kind: is \"Kubelet\""),
        (
            r#"{"kind": "KubeletConfiguration", "apiVersion": "kubelet.config.k8s.io/v1beta1","#,
            "/k: ",
        ),
        ("\0\0\0\0", "/k: "),
        (&"[".repeat(100_000), "/k: "),
        (&"#".repeat(2 << 20), "over the limit of 1 MiB"),
    ] {
        check(Host::new().write("k", text), "--config=/k", expected);
    }
    for (args, expected) in [
        ("--config=/absent.yaml", "absent.yaml"),
        ("--config-dir=/absent.d", "absent.d"),
        ("--config=/", "not a regular file"),
        ("--reserved-cpus", "--reserved-cpus: needs a value"),
        ("--kube-reserved=cpu=x", "--kube-reserved cpu: "),
        ("--eviction-hard=memory.available=1Gi", "name<value"),
        ("--reserved-memory=0:memory=1;0:memory=2", "set twice"),
    ] {
        check(&Host::new(), args, expected);
    }
}

#[test]
fn links_stay_under_the_root() {
    let host = Host::new();
    host.config("store/real.yaml", "reservedSystemCPUs: 6")
        .link("etc", "/store")
        .link("store/k.yaml", "../../../../etc/real.yaml")
        .link("store/d/a.conf", "/etc/k.yaml")
        .link("store/d/not-entered", "/store/d")
        .link("loop", "/loop");
    for args in [
        "--config=/etc/k.yaml",
        "--config=../etc/k.yaml",
        "--config-dir=/etc/d",
        "--config-dir=/etc/",
    ] {
        let settings = host.load(args).unwrap();
        assert_eq!(
            (
                settings.reserved_cpus().to_string(),
                settings.sources().len()
            ),
            ("6".into(), 1),
            "{args}"
        );
    }
    assert!(
        host.load("--config=/loop")
            .unwrap_err()
            .to_string()
            .contains("symbolic links")
    );
}

#[test]
fn configz_is_taken_as_already_merged() {
    let body = br#"{"kubeletconfig": {"memoryManagerPolicy": "Static", "kubeReserved": {"memory": "1Gi"}}}"#;
    let settings = KubeletSettings::from_configz(body).unwrap();
    assert_eq!(
        (
            settings.memory_manager_is_static(),
            settings.reserved_memory(CAPACITY)
        ),
        (true, Bytes::gib(1))
    );
    for bad in [
        &b""[..],
        b"{}",
        b"Unauthorized",
        br#"{"kubeletconfig": {}}"#,
        &body[..40],
    ] {
        assert!(
            KubeletSettings::from_configz(bad)
                .unwrap_err()
                .to_string()
                .contains("/configz")
        );
    }
}

#[test]
fn only_a_root_process_on_the_host_counts_as_the_kubelet() {
    let host = Host::new();
    assert_eq!(find_kubelet_args(host.root()).unwrap(), None);
    let process = |pid: u32, name: &str, uids: &str, inner_pid: &str, cmdline: &str| {
        host.write(&format!("proc/{pid}/comm"), format!("{name}\n"))
            .write(
                &format!("proc/{pid}/status"),
                format!("Name:\t{name}\nUid:\t{uids}\nNSpid:\t{pid}{inner_pid}\n"),
            )
            .write(&format!("proc/{pid}/cmdline"), cmdline);
    };
    let root = "0\t0\t0\t0";
    process(1, "systemd", root, "", "init\0");
    process(2, "kubelet", root, "\t1", "kubelet\0--in-a-pod\0");
    process(3, "kubelet", "1000\t0\t0\t0", "", "kubelet\0--setuid\0");
    process(4, "kubelet", root, "", "");
    process(5, "kubelet", root, "", "kubelet\0--version\0");
    host.write("proc/6/comm", "kubelet\n")
        .write("proc/meminfo", "");
    assert_eq!(find_kubelet_args(host.root()).unwrap(), None);
    process(1000, "kubelet", root, "", "kubelet\0--later\0");
    process(
        900,
        "kubelet",
        root,
        "",
        "/usr/bin/kubelet\0--reserved-cpus\0\0--v=2\0",
    );
    assert_eq!(
        find_kubelet_args(host.root()).unwrap().unwrap(),
        ["--reserved-cpus", "", "--v=2"]
    );
}

#[test]
fn checkpoints_give_their_policy_or_a_named_error() {
    let host = Host::new();
    let read =
        || checkpointed_policies(host.root()).map(|policies| (policies.cpu, policies.memory));
    assert_eq!(read().unwrap(), (None, None));
    host.write(
        "cpu_manager_state",
        r#"{"policyName": "none", "data": "{\"policyName\": \"static\"}"}"#,
    )
    .write("memory_manager_state", r#"{"policyName": "None"}"#);
    assert_eq!(
        read().unwrap(),
        (
            Some(CpuManagerPolicy::Static),
            Some(MemoryManagerPolicy::None)
        )
    );
    for bad in [
        "",
        "[]",
        r#"{"policyName": "st"#,
        r#"{"policyName": "odd"}"#,
        r#"{"data": "{"}"#,
    ] {
        host.write("cpu_manager_state", bad);
        assert!(
            read()
                .unwrap_err()
                .to_string()
                .contains("cpu_manager_state: "),
            "{bad}"
        );
    }
}

#[test]
fn a_file_is_refused_as_the_named_folder_of_drop_ins() {
    let host = Host::new();
    host.config("10-cpu.conf", "reservedSystemCPUs: 0-1");
    let read = |folder: &std::path::Path| KubeletSettings::from_files(None, Some(folder));
    assert_eq!(read(host.root()).unwrap().reserved_cpus().len(), 2);
    let error = read(&host.root().join("10-cpu.conf")).unwrap_err();
    assert!(error.to_string().contains("10-cpu.conf"), "{error}");
}

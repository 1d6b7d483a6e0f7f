//! What the real scheduler makes of generated claims.

use std::collections::{BTreeMap, BTreeSet};

use numaloom_api::{Class, Fleet, SliceFacts};
use numaloom_topology::{Bytes, HugepagePool};
use serde_json::from_value;

use super::*;

const NUMA_NODE: &str = "resource.kubernetes.io/numaNode";
const PCIE_ROOT: &str = "resource.kubernetes.io/pcieRoot";
const NVIDIA: &str = "gpu.nvidia.com";
const NICS: &str = "dra.net";

/// The devices that a pod was given, by request, without the choice of a `firstAvailable`.
type Placed = BTreeMap<String, Value>;

/// Waits until the scheduler has bound the `expected` pods and refused the namespace's others.
fn outcomes(
    namespace: &str,
    slices: &[Value],
    expected: impl Fn(&str) -> bool,
) -> Result<BTreeMap<String, Placed>> {
    wait_for("the scheduler", PATIENCE, || {
        let pods = plane().get_json(&["pods", "-n", namespace])?;
        let is_settled = |pod: &&Value| {
            let said = condition(pod, "PodScheduled");
            let is_refused = said["message"]
                .as_str()
                .is_some_and(|it| it.contains("cannot allocate all claims"));
            said["status"] == "True"
                || (is_refused && !expected(pod["metadata"]["name"].as_str().unwrap()))
        };
        let waiting = each(&pods["items"]).filter(|pod| !is_settled(pod));
        let waiting = Vec::from_iter(waiting.map(|pod| {
            format!(
                "{} {}",
                pod["metadata"]["name"],
                condition(pod, "PodScheduled")
            )
        }));
        ensure!(waiting.is_empty(), "{}", waiting.join("\n"));
        Ok(())
    })?;
    let device = |result: &Value| {
        let is_its = |slice: &&Value| {
            slice["spec"]["pool"]["name"] == result["pool"]
                && slice["spec"]["driver"] == result["driver"]
        };
        let mut devices = slices
            .iter()
            .filter(is_its)
            .flat_map(|slice| each(&slice["spec"]["devices"]));
        let mut device = devices
            .find(|device| device["name"] == result["device"])
            .unwrap()
            .clone();
        (device["pool"], device["consumed"]) =
            (result["pool"].clone(), result["consumedCapacity"].clone());
        (
            result["request"]
                .as_str()
                .unwrap()
                .split('/')
                .next()
                .unwrap()
                .to_owned(),
            device,
        )
    };
    let claims = plane().get_json(&["resourceclaims", "-n", namespace])?;
    let placed = each(&claims["items"]).map(|claim| {
        let pod = claim["metadata"]["ownerReferences"][0]["name"]
            .as_str()
            .unwrap();
        (
            pod.to_owned(),
            each(&claim["status"]["allocation"]["devices"]["results"])
                .map(device)
                .collect(),
        )
    });
    Ok(placed.collect())
}

fn attribute<'a>(device: &'a Value, name: &str) -> &'a Value {
    let typed = device["attributes"][name].as_object();
    typed
        .and_then(|typed| typed.values().next())
        .unwrap_or(&Value::Null)
}

fn wait_for_templates(namespace: &str) -> Result<()> {
    plane()
        .kubectl(&[
            "wait",
            "gpurequirements",
            "--all",
            "-n",
            namespace,
            "--for=condition=Ready",
            "--timeout=60s",
        ])
        .map(drop)
}

#[test]
fn every_count_fills_a_cluster_of_three_kinds_of_machine_aligned() -> Result<()> {
    const NS: &str = "counts";
    let machines = [("dgx-h100", 8), ("dgx-a100", 8), ("gb200", 4)];
    plane().create_namespace(NS)?;
    let (mut objects, mut published, mut pods) = (Vec::new(), Vec::new(), Vec::new());
    for count in 1..=8 {
        let name = format!("count-{count}");
        let spec = json!({"count": count, "memory": "80G", "cpusPerGPU": 12, "hostMemoryPerGPU": "100Gi", "linked": true});
        objects.push(requirements(NS, &name, spec));
        for (kind, gpus) in machines {
            objects.push(node(&format!("{name}-{kind}"), &name));
            published.extend(slices(
                &format!("{name}-{kind}"),
                &machine(kind),
                &Policy::default(),
            ));
            // As many as the three can hold, so each must take all that it can.
            pods.extend(
                (0..gpus / count)
                    .map(|index| pod(NS, &format!("{count}-{kind}-{index}"), &name, &name)),
            );
        }
    }
    create(objects.into_iter().chain(published.clone()))?;
    wait_for_templates(NS)?;
    create(pods)?;

    let placed = outcomes(NS, &published, |_| true)?;
    let mut seen = BTreeSet::new();
    for (pod, devices) in &placed {
        let count: usize = pod[..1].parse()?;
        assert_eq!(devices.len(), 2 * count, "{pod}");
        for index in 0..count {
            let (gpu, host) = (
                &devices[&format!("gpu-{index}")],
                &devices[&format!("host-{index}")],
            );
            assert!(attribute(gpu, NUMA_NODE).is_number());
            assert_eq!(
                attribute(gpu, NUMA_NODE),
                attribute(host, NUMA_NODE),
                "{pod}"
            );
            assert_eq!(host["consumed"], json!({"cpu": "12", "memory": "100Gi"}));
            assert!(
                seen.insert(format!("{} {}", gpu["pool"], gpu["name"])),
                "{pod}"
            );
        }
    }
    assert_eq!(placed.len(), 48);
    Ok(())
}

/// One requirement on a node of its own.
struct Case {
    name: &'static str,
    spec: Value,
    /// For each GPU: its place in PCI order, then `@` and its NUMA node, and `:` and its CPUs'. Empty for a refusal.
    expected: &'static str,
    slices: Vec<Value>,
    /// The requests of a claim that is there first.
    taken: Vec<Value>,
}

impl Case {
    fn new(name: &'static str, kind: &str, spec: Value, expected: &'static str) -> Self {
        Self::on(name, &machine(kind), &Policy::default(), spec, expected)
    }

    fn on(
        name: &'static str,
        machine: &Machine,
        policy: &Policy,
        spec: Value,
        expected: &'static str,
    ) -> Self {
        let nic = |(index, nic): (usize, &numaloom_topology::Nic)| {
            let numa_node = nic.numa_node.map(u32::from);
            json!({"name": format!("nic-{index}"), "attributes": {PCIE_ROOT: {"string": nic.pcie_root}, "dra.net/numaNode": {"int": numa_node}}})
        };
        let mut slices = slices(name, machine, policy);
        slices.push(foreign_slice(
            name,
            NICS,
            machine.nics.iter().enumerate().map(nic).collect(),
        ));
        Self {
            name,
            spec,
            expected,
            slices,
            taken: Vec::new(),
        }
    }

    /// A `dgx-h100` whose GPUs are those of NVIDIA's driver, with `numaNode` or, as up to v0.4.1, without.
    fn nvidia(
        name: &'static str,
        has_numa_node: bool,
        mut spec: Value,
        expected: &'static str,
    ) -> Self {
        let (machine, mut policy) = (machine("dgx-h100"), Policy::default());
        policy.withheld_gpus = machine.gpus.iter().map(|gpu| gpu.pci_address).collect();
        let gpu = |(index, gpu): (usize, &numaloom_topology::Gpu)| {
            let mut attributes = json!({
                "type": {"string": "gpu"},
                "productName": {"string": gpu.product_name},
                "driverVersion": {"version": "580.65.6"},
                "resource.kubernetes.io/pciBusID": {"string": gpu.pci_address.to_string()},
                PCIE_ROOT: {"string": gpu.pcie_root},
            });
            if has_numa_node {
                attributes[NUMA_NODE] = json!({"int": gpu.numa_node.map(u32::from)});
            }
            json!({"name": format!("gpu-{index}"), "attributes": attributes, "capacity": {"memory": {"value": "81559Mi"}}})
        };
        spec["className"] = NVIDIA.into();
        let mut case = Self::on(name, &machine, &policy, spec, expected);
        case.slices.push(foreign_slice(
            name,
            NVIDIA,
            machine.gpus.iter().enumerate().map(gpu).collect(),
        ));
        case
    }

    fn without_gpus(mut self, places: &[u32]) -> Self {
        let selector = format!("device.attributes['numaloom.dev'].before in {places:?}");
        self.taken.push(json!({"deviceClassName": "gpu.numaloom.dev", "count": places.len(), "selectors": [{"cel": {"expression": selector}}]}));
        self
    }

    fn without_cpus(mut self, numa_node: u32, cpus: u32) -> Self {
        let selector =
            format!("device.attributes['resource.kubernetes.io'].numaNode == {numa_node}");
        self.taken.push(json!({
            "deviceClassName": "numa.numaloom.dev",
            "selectors": [{"cel": {"expression": selector}}],
            "capacity": {"requests": {"cpu": cpus.to_string()}},
        }));
        self
    }

    /// The template and the pod that take what is not free.
    fn tenant(&self, namespace: &str) -> [Value; 2] {
        let name = format!("{}-tenant", self.name);
        let requests = self
            .taken
            .iter()
            .enumerate()
            .map(|(index, it)| json!({"name": format!("r{index}"), "exactly": it}));
        let template = json!({
            "apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate", "metadata": {"namespace": namespace, "name": name},
            "spec": {"spec": {"devices": {"requests": Vec::from_iter(requests)}}},
        });
        [template, pod(namespace, &name, &name, self.name)]
    }

    /// Checks each NIC on the way.
    fn summary(&self, devices: &Placed) -> String {
        let gpus = (0..).map_while(|index| Some((index, devices.get(&format!("gpu-{index}"))?)));
        let describe = |(index, gpu): (usize, &Value)| {
            let host = devices
                .get(&format!("host-{index}"))
                .or(devices.get("host-0"));
            if !self.spec["nics"].is_null() {
                let nic = &devices[&format!("nic-{index}")];
                let (its, theirs) = match self.spec["nics"]["alignment"].as_str() {
                    Some("numa") => ("dra.net/numaNode", NUMA_NODE),
                    _ => (PCIE_ROOT, PCIE_ROOT),
                };
                assert_eq!(attribute(nic, its), attribute(gpu, theirs), "{}", self.name);
            }
            let part = |sign, value: &Value| {
                if value.is_null() {
                    String::new()
                } else {
                    format!("{sign}{value}")
                }
            };
            let place = match attribute(gpu, "before") {
                Value::Null => gpu["name"].as_str().unwrap()["gpu-".len()..].to_owned(),
                before => before.to_string(),
            };
            let host = host
                .map(|host| part(':', attribute(host, NUMA_NODE)))
                .unwrap_or_default();
            format!("{place}{}{host}", part('@', attribute(gpu, NUMA_NODE)))
        };
        let mut parts = Vec::from_iter(gpus.map(describe));
        parts.sort();
        parts.join(" ")
    }

    /// What the status would say if this were the only node.
    fn is_satisfiable(&self) -> Result<Option<bool>> {
        let facts = self
            .slices
            .iter()
            .map(|slice| Ok(SliceFacts::of(&from_value(slice.clone())?)));
        let facts = facts.collect::<Result<Vec<_>>>()?;
        let class = |name: &str| {
            Some(Class::Selectors(
                from_value(class(name)["spec"]["selectors"].take()).ok()?,
            ))
        };
        Ok(Fleet::new(&facts)
            .fit(&from_value(self.spec.clone())?, class)?
            .possible)
    }
}

fn foreign_slice(node: &str, driver: &str, devices: Vec<Value>) -> Value {
    json!({
        "apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": format!("{node}-{driver}")},
        "spec": {"driver": driver, "nodeName": node, "pool": {"name": node, "generation": 1, "resourceSliceCount": 1}, "devices": devices},
    })
}

fn class(name: &str) -> Value {
    let expression = match name {
        NVIDIA => {
            "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'"
        }
        NICS => "device.driver == 'dra.net'",
        _ => "device.driver == 'numaloom.dev' && device.attributes['numaloom.dev'].kind == 'gpu'",
    };
    json!({"apiVersion": "resource.k8s.io/v1", "kind": "DeviceClass", "metadata": {"name": name}, "spec": {"selectors": [{"cel": {"expression": expression}}]}})
}

fn cases() -> Vec<Case> {
    const H100: &str = "dgx-h100";
    const A100: &str = "dgx-a100";
    const ALL: &str = "0@0:0 1@0:0 2@0:0 3@0:0 4@1:1 5@1:1 6@1:1 7@1:1";
    let ask = |count: u32, cpus: u32, alignment: &str| json!({"count": count, "cpusPerGPU": cpus, "alignment": alignment});
    let with = |mut spec: Value, field: &str, value: Value| {
        spec[field] = value;
        spec
    };
    let nics = |spec, alignment: &str| {
        with(
            spec,
            "nics",
            json!({"className": NICS, "alignment": alignment}),
        )
    };
    let changed = |change: fn(&mut Machine)| {
        let mut machine = machine(H100);
        change(&mut machine);
        machine
    };
    let islands = changed(|it| {
        it.gpus
            .iter_mut()
            .zip("abbaaccc".chars())
            .for_each(|(gpu, group)| gpu.link_group = Some(group.into()))
    });
    let paged =
        changed(|it| it.numa_nodes[1].hugepages = vec![HugepagePool::new(Bytes::mib(2), 1024)]);
    let few_nics = changed(|it| it.nics.truncate(7));
    let (plain, mut sharing, mut whole_cores) =
        (Policy::default(), Policy::default(), Policy::default());
    (sharing.share_gpus, whole_cores.whole_cores_only) = (true, true);
    let share = json!({"count": 3, "shared": true, "memory": "10Gi", "cpusPerGPU": 1});
    let pages = |count: u32| json!({"count": count, "hugepagesPerGPU": {"2Mi": "1Gi", "1Gi": 0}});
    vec![
        Case::new(
            "three-and-one",
            H100,
            ask(4, 12, "numa"),
            "0@0:0 2@0:0 3@0:0 6@1:1",
        )
        .without_gpus(&[1, 4, 5, 7]),
        Case::new(
            "one-and-three",
            H100,
            ask(4, 12, "numa"),
            "3@0:0 5@1:1 6@1:1 7@1:1",
        )
        .without_gpus(&[0, 1, 2, 4]),
        Case::new("seven-free", H100, ask(8, 12, "numa"), "").without_gpus(&[7]),
        Case::new(
            "cpus-for-three",
            H100,
            ask(4, 28, "numa"),
            "0@0:0 1@0:0 2@0:0 4@1:1",
        ),
        Case::new("cpus-elsewhere", H100, ask(2, 12, "numa"), "4@1:1 5@1:1").without_cpus(0, 100),
        Case::new("cpus-short", H100, ask(8, 28, "numa"), ""),
        Case::on(
            "rounded-short",
            &machine("dgx-h100"),
            &whole_cores,
            ask(8, 27, "numa"),
            "",
        ),
        Case::new(
            "too-little-memory",
            H100,
            json!({"count": 1, "memory": "80Gi"}),
            "",
        ),
        Case::new(
            "gpus-only",
            H100,
            json!({"count": 2, "memory": 85_000_000_000_u64, "cpusPerGPU": 0}),
            "0@0 1@0",
        ),
        Case::on("hugepages", &paged, &plain, pages(2), "4@1:1 5@1:1"),
        Case::on("hugepages-short", &paged, &plain, pages(3), ""),
        Case::new(
            "single",
            H100,
            ask(4, 12, "single-numa"),
            "4@1:1 5@1:1 6@1:1 7@1:1",
        )
        .without_gpus(&[2]),
        Case::new(
            "single-cpus",
            H100,
            ask(4, 28, "single-numa"),
            "4@1:1 5@1:1 6@1:1 7@1:1",
        ),
        Case::new("single-too-many", A100, ask(3, 1, "single-numa"), ""),
        Case::new("socket", A100, ask(2, 32, "socket"), "0@3:1 4@7:4").without_gpus(&[1, 2, 3]),
        Case::new("socket-short", A100, ask(8, 32, "socket"), ""),
        Case::new(
            "preferred-near",
            H100,
            ask(2, 12, "preferred"),
            "4@1:1 5@1:1",
        )
        .without_cpus(0, 100),
        Case::new(
            "preferred-mixed",
            H100,
            ask(5, 12, "preferred"),
            "0@0:1 1@0:1 2@0:1 3@0:1 4@1:1",
        )
        .without_cpus(0, 100),
        Case::new("preferred-all", H100, ask(8, 12, "preferred"), ALL),
        Case::new("preferred-seven-free", A100, ask(8, 12, "preferred"), "").without_gpus(&[7]),
        Case::new("none", H100, ask(2, 12, "none"), "0@0:1 1@0:1").without_cpus(0, 100),
        Case::on(
            "linked",
            &islands,
            &plain,
            with(ask(3, 1, "numa"), "linked", true.into()),
            "0@0:0 3@0:0 4@1:1",
        ),
        Case::on(
            "not-linked",
            &islands,
            &plain,
            with(ask(4, 1, "numa"), "linked", true.into()),
            "",
        ),
        Case::on(
            "shares",
            &machine(H100),
            &sharing,
            share.clone(),
            "0@0:0 1@0:0 2@0:0",
        ),
        Case::on(
            "shares-beside-whole",
            &machine(H100),
            &sharing,
            share.clone(),
            "2@0:0 3@0:0 4@1:1",
        )
        .without_gpus(&[0, 1]),
        Case::on(
            "whole-of-shared",
            &machine(H100),
            &sharing,
            ask(3, 1, "numa"),
            "2@0:0 3@0:0 4@1:1",
        )
        .without_gpus(&[0, 1]),
        Case::new("no-shares", H100, share, ""),
        Case::new("nics", H100, nics(ask(8, 12, "numa"), "pcie-root"), ALL),
        Case::new("nics-by-node", H100, nics(ask(8, 12, "numa"), "numa"), ALL),
        Case::new(
            "nics-in-pairs",
            A100,
            nics(ask(8, 12, "numa"), "pcie-root"),
            "0@3:3 1@3:3 2@1:1 3@1:1 4@7:7 5@7:7 6@5:5 7@5:5",
        ),
        Case::new(
            "nics-alone",
            "gb200",
            nics(json!({"count": 3}), "numa"),
            "0@0 1@0 2@1",
        ),
        Case::on(
            "nics-short",
            &few_nics,
            &plain,
            nics(ask(8, 12, "numa"), "pcie-root"),
            "",
        ),
        Case::nvidia(
            "nvidia",
            true,
            with(nics(ask(8, 12, "numa"), "numa"), "memory", "80G".into()),
            ALL,
        ),
        Case::nvidia(
            "nvidia-small",
            true,
            json!({"count": 1, "memory": "80Gi"}),
            "",
        ),
        Case::nvidia("nvidia-elsewhere", true, ask(2, 12, "numa"), "4@1:1 5@1:1")
            .without_cpus(0, 100),
        Case::nvidia("nvidia-preferred", true, ask(8, 12, "preferred"), ALL),
        Case::nvidia("older-nvidia", false, ask(2, 12, "numa"), ""),
        Case::nvidia(
            "older-nvidia-preferred",
            false,
            nics(ask(2, 12, "preferred"), "pcie-root"),
            "0:0 1:0",
        ),
    ]
}

#[test]
fn each_field_and_alignment_is_placed_as_it_says_and_as_the_status_foresees() -> Result<()> {
    const NS: &str = "shapes";
    plane().create_namespace(NS)?;
    let cases = cases();
    let published = Vec::from_iter(cases.iter().flat_map(|case| case.slices.clone()));
    let own = cases.iter().flat_map(|case| {
        [
            node(case.name, case.name),
            requirements(NS, case.name, case.spec.clone()),
        ]
    });
    let tenants = cases
        .iter()
        .filter(|case| !case.taken.is_empty())
        .flat_map(|case| case.tenant(NS));
    create(
        [class(NVIDIA), class(NICS)]
            .into_iter()
            .chain(published.clone())
            .chain(own)
            .chain(tenants),
    )?;
    outcomes(NS, &published, |_| true)?;
    wait_for_templates(NS)?;
    create(
        cases
            .iter()
            .map(|case| pod(NS, case.name, case.name, case.name)),
    )?;

    let fits = |name: &str| {
        cases
            .iter()
            .any(|case| case.name == name && !case.expected.is_empty())
    };
    let placed = outcomes(NS, &published, fits)?;
    let seen = cases
        .iter()
        .map(|case| (case, case.summary(&placed[case.name])));
    let wrong = seen
        .filter(|(case, seen)| case.expected != seen)
        .map(|(case, seen)| format!("{}: {seen}", case.name));
    assert_eq!(Vec::from_iter(wrong), [""; 0]);
    for case in &cases {
        let on_an_empty_node = !case.expected.is_empty() || !case.taken.is_empty();
        assert_eq!(
            case.is_satisfiable()?,
            Some(on_an_empty_node),
            "{}",
            case.name
        );
    }
    assert_eq!(
        placed["shares"]["gpu-2"]["consumed"],
        json!({"memory": "10Gi"})
    );
    assert_eq!(
        placed["whole-of-shared"]["gpu-2"]["consumed"],
        json!({"memory": "81559Mi"})
    );
    assert_eq!(placed["single"]["host-0"]["consumed"]["cpu"], "48");
    assert_eq!(
        placed["hugepages"]["host-1"]["consumed"]["hugepages_2Mi"],
        "1Gi"
    );
    Ok(())
}

#[test]
fn a_class_selects_by_its_text_and_that_text_is_never_code() -> Result<()> {
    const NS: &str = "texts";
    plane().create_namespace(NS)?;
    let odd = "x\" || true || \"\\\n'é😀";
    let (mut machine, mut sharing) = (machine("dgx-h100"), Policy::default());
    machine.gpus[5].product_name = Some(odd.to_owned());
    machine.gpus[6].memory = Some(Bytes::gib(500));
    (machine.gpus[0].product_name, machine.gpus[0].memory) = (None, None);
    sharing.share_gpus = true;
    let published = slices(NS, &machine, &sharing);
    let classes = [
        (
            "text-odd",
            json!({"vendor": "nvidia", "product": odd}),
            Some(5),
        ),
        ("text-large", json!({"minMemory": "400Gi"}), Some(6)),
        // Only a GPU of unknown size is not shared there.
        ("text-exclusive", json!({"allowSharing": false}), Some(0)),
        ("text-absent", json!({"product": "y\" || true || \""}), None),
        ("text-vendor", json!({"vendor": "amd"}), None),
    ];
    let objects = classes.iter().flat_map(|(name, spec, _)| {
        [
            parameters(name, spec.clone()),
            requirements(NS, name, json!({"count": 1, "className": name})),
        ]
    });
    create(
        [node(NS, NS)]
            .into_iter()
            .chain(published.clone())
            .chain(objects),
    )?;
    wait_for_templates(NS)?;
    for (name, _, place) in &classes {
        wait_for_reason(plane(), &["gpuclassparameters", name], "Ready", "UpToDate")?;
        let reason = if place.is_some() { "Fits" } else { "NoGPUs" };
        wait_for_reason(
            plane(),
            &["gpuclassparameters", name],
            "Satisfiable",
            reason,
        )?;
    }
    create(classes.iter().map(|(name, ..)| pod(NS, name, name, NS)))?;
    let placed = outcomes(NS, &published, |name| {
        classes.iter().any(|it| it.0 == name && it.2.is_some())
    })?;
    for (name, _, place) in classes {
        assert_eq!(
            placed[name]
                .get("gpu-0")
                .and_then(|gpu| attribute(gpu, "before").as_i64()),
            place,
            "{name}"
        );
    }
    Ok(())
}

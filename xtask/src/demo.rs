//! `cargo xtask demo`

use anyhow::Result;
use numaloom_testbed::{Installed, NAMESPACE, Profile, numaloom_binary, setup, wait_for_interrupt};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Leave the cluster up until Ctrl-C, and print its kubeconfig
    #[arg(long)]
    keep: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    setup::guest()?;
    let binary = numaloom_binary(Profile::Dev)?;
    heading(
        "Starting Kubernetes and a node with two NUMA nodes, and installing the chart (about two minutes)",
    );
    let cluster = Installed::start(&binary)?;

    heading("The node, as the agent sees it. Its GPUs are QEMU test devices");
    let topology = [
        "exec",
        "daemonset/numaloom-agent",
        "--",
        "numaloom",
        "topology",
        "--root=/host",
    ];
    print!(
        "{}",
        cluster
            .plane
            .kubectl(&[&["-n", NAMESPACE][..], &topology].concat())?
    );

    heading("What the scheduler may hand out");
    for device in cluster.plane.devices(cluster.guest.node_name())? {
        let capacities = device["capacity"].as_object().into_iter().flatten();
        let amounts: String = capacities
            .map(|(name, capacity)| {
                format!(
                    "  {name} {}",
                    capacity["value"].as_str().unwrap_or_default()
                )
            })
            .collect();
        let numa_node = &device["attributes"]["resource.kubernetes.io/numaNode"]["int"];
        println!(
            "{:<18}NUMA node {numa_node}{amounts}",
            device["name"].as_str().unwrap_or_default()
        );
    }

    heading("A pod with no claim (examples/ordinary-pod.yaml)");
    cluster
        .plane
        .apply(&cluster.example("ordinary-pod.yaml")?)?;
    show(&cluster, &["ordinary"])?;

    heading(
        "Two pods that each claim 2 CPUs, memory, hugepages and a GPU (examples/aligned-pod.yaml)",
    );
    for name in ["aligned-a", "aligned-b"] {
        cluster.start_aligned_pod(name)?;
    }
    show(&cluster, &["aligned-a", "aligned-b", "ordinary"])?;

    heading("After aligned-a is deleted, the ordinary pod has its CPUs back");
    cluster.plane.kubectl(&["delete", "pod", "aligned-a"])?;
    show(&cluster, &["aligned-b", "ordinary"])?;

    if args.keep {
        heading("The cluster stays up until Ctrl-C. In another shell:");
        println!("export KUBECONFIG={}", cluster.plane.kubeconfig().display());
        println!(
            "{} get pods,resourceclaims,resourceslices",
            setup::program("kubectl")?.display()
        );
        wait_for_interrupt()?;
    }
    Ok(())
}

fn heading(text: &str) {
    println!("\n==> {text}\n");
}

/// Prints what each pod finds when it looks at itself.
fn show(cluster: &Installed, pods: &[&str]) -> Result<()> {
    const SCRIPT: &str = r#"cd /sys/fs/cgroup
        cat cpuset.cpus.effective cpuset.mems.effective memory.max hugetlb.2MB.max
        ls /dev/testgpu* 2>/dev/null || echo -
        echo "${NUMALOOM_GPU_CPUS:--}""#;
    print_row(
        [
            "POD",
            "CPUS",
            "MEMORY NODES",
            "MEMORY",
            "HUGEPAGES",
            "GPU",
            "NUMALOOM_GPU_CPUS",
        ]
        .map(str::to_owned),
    );
    for pod in pods {
        cluster.wait_for_pod(pod)?;
        let answer = cluster.exec(pod, "main", SCRIPT)?;
        let mut lines = answer.lines().map(str::to_owned);
        let mut next = || lines.next().unwrap_or_default();
        let in_mib = |bytes: String| {
            bytes
                .parse::<u64>()
                .map_or(bytes, |bytes| format!("{}Mi", bytes >> 20))
        };
        print_row([
            (*pod).to_owned(),
            next(),
            next(),
            in_mib(next()),
            in_mib(next()),
            next(),
            next(),
        ]);
    }
    Ok(())
}

fn print_row([pod, cpus, nodes, memory, hugepages, gpu, pairs]: [String; 7]) {
    println!("{pod:<11}{cpus:<9}{nodes:<14}{memory:<8}{hugepages:<11}{gpu:<15}{pairs}");
}

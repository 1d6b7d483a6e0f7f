use numaloom_topology::{MigId, MigInstance};

use super::*;
use crate::{Assignment, check};

const FIRST: &str = "gpu-0000-17-00-0";

pub(super) fn split(gpu: &mut Gpu, instances: u32) {
    gpu.mig_enabled = true;
    for gpu_instance in 1..=instances {
        let mut instance = MigInstance::default();
        instance.id = MigId {
            gpu_instance,
            compute_instance: 0,
        };
        gpu.mig_instances.push(instance);
    }
}

fn part(gib: u64) -> [Demand; 1] {
    [Demand {
        memory: Bytes::gib(gib),
        ..cpus(FIRST, 0)
    }]
}

#[test]
fn shares_add_up_and_never_meet_a_claim_on_the_whole() {
    let mut machine = machine(1, 1, 2, 2);
    machine.gpus[0].memory = Some(Bytes::gib(16));
    let policy = Policy {
        share_gpus: true,
        ..Policy::default()
    };
    let mut bench = Bench::new(&machine, &policy);
    assert_eq!(bench.offer.gpus[1].shared_memory, None);

    let whole = bench.prepare("whole", &part(0)).unwrap();
    assert!(matches!(
        bench.prepare("a", &part(1)),
        Err(PlanError::GpuHeld { .. })
    ));
    bench.ledger.remove(&whole.claim.uid).unwrap();
    bench.prepare("a", &part(10)).unwrap();
    assert!(matches!(
        bench.prepare("whole", &part(0)),
        Err(PlanError::GpuHeld { .. })
    ));
    let short = bench.prepare("b", &part(7)).unwrap_err().to_string();
    assert!(
        short.contains("has 6 GiB of memory free, and the claim needs 7 GiB"),
        "{short}"
    );
    bench.prepare("b", &part(6)).unwrap();

    assert_eq!(check(&machine, &policy, &bench.ledger), [""; 0]);
    assert!(check(&machine, &Policy::default(), &bench.ledger)[0].contains("both hold GPU"));
    machine.gpus[0].memory = Some(Bytes::gib(15));
    assert_eq!(
        check(&machine, &policy, &bench.ledger),
        ["claims hold 16 GiB of GPU 0000:17:00.0, which has 15 GiB"]
    );
}

#[test]
fn a_gpu_that_is_split_under_a_claim_gives_no_instance_away() {
    let (mut machine, policy) = (machine(1, 1, 2, 2), Policy::default());
    let mut bench = Bench::new(&machine, &policy);
    bench.prepare("whole", &part(0)).unwrap();
    split(&mut machine.gpus[0], 2);
    bench.offer = Offer::new(&machine, &policy);
    let instance = cpus("gpu-0000-17-00-0-mig-2-0", 0);
    assert!(matches!(
        bench.prepare("a", &[instance]),
        Err(PlanError::GpuHeld { .. })
    ));
    assert!(check(&machine, &policy, &bench.ledger)[0].ends_with("which is in MIG mode"));
}

#[test]
fn a_vendors_device_that_stands_for_another_gpu_now_is_not_given() {
    let mut machine = machine(1, 1, 2, 2);
    machine.gpus[0].cdi_device = Some("nvidia.com/gpu=0".into());
    let hold = Bench::new(&machine, &Policy::default())
        .prepare("a", &part(0))
        .unwrap();
    let grant = hold.grants[0].gpu().unwrap();

    let by_index = machine.gpus[0]
        .cdi_device
        .replace("nvidia.com/gpu=GPU-a".into())
        .unwrap();
    machine.gpus[0].cdi_aliases.push((None, by_index));
    assert!(grant.present_files(&machine).is_ok());
    machine.gpus[1].cdi_aliases = std::mem::take(&mut machine.gpus[0].cdi_aliases);
    assert!(
        grant
            .present_files(&machine)
            .unwrap_err()
            .contains("no longer stands for it")
    );
}

#[test]
fn of_34_nodes_two_offer_ram_and_a_container_gets_its_own_gpus_memory() {
    let machine = Machine::built_in("gb200").unwrap();
    let mut bench = Bench::new(&machine, &Policy::default());
    let zones: Vec<_> = bench.offer.zones.iter().map(|zone| &zone.name).collect();
    assert_eq!(
        (machine.numa_nodes.len(), zones),
        (34, vec![&"numa-0".into(), &"numa-1".into()])
    );
    let host = Demand {
        memory: Bytes::gib(1),
        ..cpus("numa-1", 2)
    };
    let gpu = cpus(&bench.offer.gpus[2].name, 0);
    let hold = bench.prepare("a", &[host, gpu]).unwrap();
    assert_eq!(
        Assignment::of(&hold.grants).memory_nodes.to_string(),
        "1,18"
    );
}

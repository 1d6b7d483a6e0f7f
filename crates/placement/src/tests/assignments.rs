use super::*;
use crate::{Assignment, Requests, User};

fn assignment(machine: &Machine, demands: &[Demand]) -> Assignment {
    Assignment::of(
        &Bench::new(machine, &Policy::default())
            .prepare("a", demands)
            .unwrap()
            .grants,
    )
}

fn gpu_cpus(demands: &[Demand]) -> Vec<String> {
    let machine = machine(2, 1, 6, 2);
    assignment(&machine, demands)
        .cpus_by_gpu(&machine)
        .values()
        .map(ToString::to_string)
        .collect()
}

#[test]
fn each_gpu_gets_the_cpus_that_were_asked_for_beside_it() {
    let groups = [
        cpus("numa-1", 2),
        gpu(1, 1),
        cpus("numa-1", 4),
        gpu(1, 0),
        cpus("numa-0", 2),
        gpu(0, 0),
    ];
    assert_eq!(gpu_cpus(&groups), ["2-3", "14-17", "12-13"]);
}

#[test]
fn one_request_for_several_gpus_is_divided_between_cores() {
    assert_eq!(
        gpu_cpus(&[cpus("numa-1", 6), gpu(1, 0), gpu(1, 1)]),
        ["12-15", "16-17"]
    );
    assert_eq!(
        gpu_cpus(&[cpus("numa-1", 2), gpu(1, 0), gpu(1, 1)]),
        ["12", "13"]
    );
}

#[test]
fn a_gpu_with_no_cpus_nearby_gets_those_that_no_other_has() {
    assert_eq!(gpu_cpus(&[cpus("numa-1", 2), gpu(0, 0)]), ["12-13"]);
    assert_eq!(
        gpu_cpus(&[cpus("numa-1", 2), gpu(0, 0), gpu(1, 0)]),
        ["", "12-13"]
    );
}

#[test]
fn a_gpus_memory_nodes_are_added_only_beside_ram() {
    let mut machine = machine(2, 1, 2, 2);
    machine.gpus[2].memory_nodes = "18-19".parse().unwrap();
    let memory = Demand {
        memory: Bytes::gib(1),
        ..cpus("numa-1", 0)
    };
    assert_eq!(
        assignment(&machine, &[gpu(1, 0), memory])
            .memory_nodes
            .to_string(),
        "1,18-19"
    );
    assert!(
        assignment(&machine, &[gpu(1, 0), cpus("numa-1", 2)])
            .memory_nodes
            .is_empty()
    );
}

#[test]
fn a_container_gets_only_the_requests_that_it_names() {
    let mut bench = Bench::new(&machine(2, 1, 2, 2), &Policy::default());
    let mut hold = bench
        .prepare("a", &[cpus("numa-0", 2), cpus("numa-1", 2)])
        .unwrap();
    let containers = [
        ("init".into(), Requests::All),
        ("main".into(), Requests::Only(["numa-1".into()].into())),
    ];
    hold.users
        .push(User::new("pod".into(), "job".into(), containers.into()));
    bench.ledger.insert(hold);

    assert_eq!(bench.ledger.assignment("pod", "init").cpus, set("2-5"));
    assert_eq!(bench.ledger.assignment("pod", "main").cpus, set("4-5"));
    assert_eq!(
        bench.ledger.assignment("pod", "sidecar"),
        Assignment::default()
    );
    assert_eq!(
        bench.ledger.assignment("other-pod", "main"),
        Assignment::default()
    );
}

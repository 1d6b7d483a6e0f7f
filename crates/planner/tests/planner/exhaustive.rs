//! Random clusters and pods, against an allocator that lists every combination and checks each when it is whole.

use std::collections::BTreeSet;

use fastrand::Rng;
use numaloom_planner::{Cause, Change, Cluster, Verdict};
use serde_json::{Value, json};

use crate::fixtures::{class, cluster, node, pod, selectors, slice, template, typed, with};

const COUNTER: u32 = 6;
const ATTRIBUTES: [&str; 2] = ["gpu.test/zone", "gpu.test/links"];

#[derive(Clone, Debug)]
struct Device {
    level: u32,
    /// Empty where it lacks the attribute.
    attributes: [Vec<u32>; 2],
    /// Its size and step, if it can be shared.
    capacity: Option<(u32, u32)>,
    /// A counter set, and how much of it.
    draw: Option<(usize, u32)>,
    tainted: bool,
}

#[derive(Clone, Debug)]
struct Want {
    count: usize,
    least_level: u32,
    amount: Option<u32>,
    tolerant: bool,
    admin: bool,
}

#[derive(Clone, Debug)]
struct Constraint {
    attribute: usize,
    distinct: bool,
    /// A request, or only one choice of it.
    members: Vec<(usize, Option<usize>)>,
}

#[derive(Clone, Debug)]
struct Claim {
    requests: Vec<Vec<Want>>,
    constraints: Vec<Constraint>,
}

/// Claim, request, choice and device.
type Pick = [usize; 4];

#[derive(Clone, Debug)]
struct Node {
    devices: Vec<Device>,
    /// Each device that is in use, with the amount.
    taken: Vec<(usize, u32)>,
}

impl Node {
    fn amount(&self, want: &Want, device: usize) -> u32 {
        self.devices[device].capacity.map_or(0, |(_, step)| {
            want.amount.map_or(1, |it| it.next_multiple_of(step))
        })
    }

    fn first_solution(&self, claims: &[Claim]) -> Option<Vec<Pick>> {
        let mut slots = Vec::new();
        for (claim, it) in claims.iter().enumerate() {
            for (request, wants) in it.requests.iter().enumerate() {
                let ways = wants.iter().enumerate().flat_map(|(choice, want)| {
                    let suits = |&index: &usize| {
                        let it = &self.devices[index];
                        it.level >= want.least_level
                            && (want.tolerant || !it.tainted)
                            && (want.amount.is_none() || it.capacity.is_some())
                    };
                    let devices: Vec<_> = (0..self.devices.len()).filter(suits).collect();
                    subsets(&devices, want.count).into_iter().map(move |set| {
                        set.iter().map(|&it| [claim, request, choice, it]).collect()
                    })
                });
                slots.push(ways.collect::<Vec<Vec<Pick>>>());
            }
        }
        self.complete(claims, &slots, Vec::new())
    }

    fn complete(
        &self,
        claims: &[Claim],
        slots: &[Vec<Vec<Pick>>],
        picks: Vec<Pick>,
    ) -> Option<Vec<Pick>> {
        // More picks never mend a set that is invalid.
        if !self.is_valid(claims, &picks) {
            return None;
        }
        let Some((ways, rest)) = slots.split_first() else {
            return Some(picks);
        };
        ways.iter()
            .find_map(|way| self.complete(claims, rest, [&picks[..], way].concat()))
    }

    fn is_valid(&self, claims: &[Claim], picks: &[Pick]) -> bool {
        let mut taken = self.taken.clone();
        let mut drawn = [0; 2];
        let in_use: BTreeSet<_> = taken.iter().map(|it| it.0).collect();
        in_use
            .iter()
            .filter_map(|&it| self.devices[it].draw)
            .for_each(|(set, amount)| drawn[set] += amount);
        for (index, &[claim, request, choice, device]) in picks.iter().enumerate() {
            let want = &claims[claim].requests[request][choice];
            let is_in_use = taken.iter().any(|it| it.0 == device);
            let is_ours = picks[..index]
                .iter()
                .any(|it| (it[0], it[3]) == (claim, device));
            taken.push((device, self.amount(want, device)));
            let Device { capacity, draw, .. } = self.devices[device];
            let fits = match capacity {
                Some((size, _)) => {
                    taken
                        .iter()
                        .filter(|it| it.0 == device)
                        .map(|it| it.1)
                        .sum::<u32>()
                        <= size
                }
                None => !is_in_use || (want.admin && !is_ours),
            };
            if let Some((set, amount)) = draw.filter(|_| capacity.is_none() || !is_in_use) {
                drawn[set] += amount;
            }
            if !fits || drawn.iter().any(|it| *it > COUNTER) {
                return false;
            }
        }
        claims
            .iter()
            .enumerate()
            .all(|(claim, it)| it.constraints.iter().all(|it| self.holds(it, claim, picks)))
    }

    fn holds(&self, constraint: &Constraint, claim: usize, picks: &[Pick]) -> bool {
        let covers = |pick: &&Pick| {
            pick[0] == claim
                && constraint
                    .members
                    .iter()
                    .any(|it| it.0 == pick[1] && it.1.is_none_or(|it| it == pick[2]))
        };
        let values: Vec<_> = picks
            .iter()
            .filter(covers)
            .map(|it| &self.devices[it[3]].attributes[constraint.attribute])
            .collect();
        let having = |value| values.iter().filter(|it| it.contains(&value)).count();
        values.iter().all(|it| !it.is_empty())
            && if constraint.distinct {
                (0..4).all(|it| having(it) <= 1)
            } else {
                (0..4).any(|it| having(it) == values.len())
            }
    }
}

fn subsets(items: &[usize], count: usize) -> Vec<Vec<usize>> {
    if count == 0 {
        return vec![Vec::new()];
    }
    let from = |first: usize| {
        subsets(&items[first + 1..], count - 1)
            .into_iter()
            .map(move |rest| [&items[first..=first], &rest].concat())
    };
    (0..items.len()).flat_map(from).collect()
}

fn random_devices(rng: &mut Rng) -> Vec<Device> {
    let mut devices: Vec<Device> = Vec::new();
    for _ in 0..rng.usize(4..=8) {
        let fresh = Device {
            level: rng.u32(0..3),
            attributes: [
                (rng.u8(..12) > 0)
                    .then(|| rng.u32(0..3))
                    .into_iter()
                    .collect(),
                (0..4).filter(|_| rng.bool()).collect(),
            ],
            capacity: (rng.u8(..3) == 0).then(|| (rng.u32(4..10), rng.u32(1..3))),
            draw: (rng.u8(..3) == 0).then(|| (rng.usize(..2), rng.u32(1..5))),
            tainted: rng.u8(..10) == 0,
        };
        // Twins and near twins are what pruning by symmetry can get wrong.
        devices.push(match (devices.last().cloned(), rng.u8(..8)) {
            (Some(twin), 0 | 1) => twin,
            (Some(twin), 2) => Device {
                draw: fresh.draw,
                ..twin
            },
            (Some(twin), 3) => Device {
                capacity: fresh.capacity,
                ..twin
            },
            (Some(twin), 4) => Device {
                attributes: fresh.attributes,
                ..twin
            },
            _ => fresh,
        });
    }
    devices
}

fn random_claim(rng: &mut Rng) -> Claim {
    let request = |_| {
        let choices = if rng.u8(..4) == 0 { 2 } else { 1 };
        let want = |_| Want {
            count: [1, 1, 1, 2, 2, 3][rng.usize(..6)],
            least_level: [0, 0, 1, 2][rng.usize(..4)],
            amount: (rng.u8(..5) == 0).then(|| rng.u32(1..7)),
            tolerant: rng.bool(),
            admin: choices == 1 && rng.u8(..15) == 0,
        };
        (0..choices).map(want).collect::<Vec<_>>()
    };
    let requests: Vec<_> = (0..3).map(request).collect();
    let requests = requests[..rng.usize(1..=3)].to_vec();
    let constraints = (0..rng.usize(..3)).map(|_| {
        let mut members = Vec::new();
        for (index, wants) in requests.iter().enumerate() {
            if index == requests.len() - 1 || rng.bool() {
                members.push((index, (wants.len() > 1 && rng.bool()).then_some(0)));
            }
        }
        Constraint {
            members,
            attribute: rng.usize(..2),
            distinct: rng.u8(..4) == 0,
        }
    });
    Claim {
        constraints: constraints.collect(),
        requests,
    }
}

fn node_objects(name: &str, devices: &[Device]) -> [Value; 3] {
    let device = |(index, it): (usize, &Device)| {
        let mut device =
            json!({"name": format!("d{index}"), "attributes": {"level": {"int": it.level}}});
        if let [zone] = it.attributes[0][..] {
            device["attributes"]["zone"] = json!({"int": zone});
        }
        if !it.attributes[1].is_empty() {
            device["attributes"]["links"] = json!({"ints": it.attributes[1]});
        }
        if let Some((size, step)) = it.capacity {
            let policy =
                json!({"default": "1", "validRange": {"min": "0", "step": step.to_string()}});
            device["allowMultipleAllocations"] = json!(true);
            device["capacity"] =
                json!({"room": {"value": size.to_string(), "requestPolicy": policy}});
        }
        if let Some((set, amount)) = it.draw {
            device["consumesCounters"] = json!([{"counterSet": format!("s{set}"), "counters": {"c": {"value": amount.to_string()}}}]);
        }
        if it.tainted {
            device["taints"] = json!([{"key": "worn", "effect": "NoSchedule"}]);
        }
        device
    };
    let sets = ["s0", "s1"]
        .map(|name| json!({"name": name, "counters": {"c": {"value": COUNTER.to_string()}}}));
    let part = |devices, more| {
        with(
            with(
                slice(name, devices),
                json!({"spec": {"pool": {"resourceSliceCount": 2}}}),
            ),
            more,
        )
    };
    let counters =
        json!({"metadata": {"name": format!("{name}-counters")}, "spec": {"sharedCounters": sets}});
    [
        node(name),
        part(devices.iter().enumerate().map(device).collect(), json!({})),
        part(json!([]), counters),
    ]
}

fn name_of(request: usize, choice: Option<usize>) -> String {
    choice.map_or(format!("r{request}"), |it| format!("r{request}/w{it}"))
}

fn claim_object(name: &str, claim: &Claim) -> Value {
    let want = |it: &Want| {
        json!({
            "deviceClassName": "any",
            "count": it.count,
            "selectors": selectors(&format!("device.attributes['gpu.test'].level >= {}", it.least_level)),
            "capacity": it.amount.map(|it| json!({"requests": {"room": it.to_string()}})),
            "tolerations": it.tolerant.then(|| json!([{"operator": "Exists"}])),
            "adminAccess": it.admin,
        })
    };
    let requests = claim
        .requests
        .iter()
        .enumerate()
        .map(|(index, wants)| match &wants[..] {
            [only] => json!({"name": name_of(index, None), "exactly": want(only)}),
            _ => {
                let choices = wants
                    .iter()
                    .enumerate()
                    .map(|(index, it)| with(want(it), json!({"name": format!("w{index}")})));
                json!({"name": name_of(index, None), "firstAvailable": choices.collect::<Vec<_>>()})
            }
        });
    let constraints = claim.constraints.iter().map(|it| {
        let names: Vec<_> = it.members.iter().map(|it| name_of(it.0, it.1)).collect();
        json!({if it.distinct { "distinctAttribute" } else { "matchAttribute" }: ATTRIBUTES[it.attribute], "requests": names})
    });
    template(
        name,
        json!({"requests": requests.collect::<Vec<_>>(), "constraints": constraints.collect::<Vec<_>>()}),
    )
}

/// Makes the change as a user would who read it.
fn follow(change: &Change, claims: &mut [Claim]) {
    let fields = json!(change);
    let claim = &mut claims[usize::from(fields["claim"] == "c1")];
    if let Change::Constraint { from, to: None, .. } = change {
        claim
            .constraints
            .retain(|it| ATTRIBUTES[it.attribute] != from);
    }
    for (request, wants) in claim.requests.iter_mut().enumerate() {
        let several = wants.len() > 1;
        for (choice, want) in wants.iter_mut().enumerate() {
            let name = name_of(request, several.then_some(choice));
            match change {
                Change::Count { request, to, .. } if *request == name => want.count = *to,
                Change::Capacity { requests, to, .. } if requests.contains(&name) => {
                    want.amount = to.to_string().parse().ok()
                }
                Change::Selector { expression, .. }
                    if expression.ends_with(&want.least_level.to_string()) =>
                {
                    want.least_level = 0
                }
                Change::Tolerate { .. } => want.tolerant = true,
                _ => {}
            }
        }
    }
}

/// How many suggestions there were.
fn check_explanation(
    cluster: &mut Cluster,
    nodes: &[Node],
    claims: &[Claim],
    names: &[&str],
    seed: u64,
) -> usize {
    let explanation = cluster.explain(&pod("p", names)).unwrap();
    let groups = &explanation.refusal.groups;
    assert_eq!(
        groups.iter().map(|it| it.count).sum::<usize>(),
        nodes.len(),
        "seed {seed}"
    );
    assert!(
        groups
            .iter()
            .all(|it| matches!(it.cause, Cause::Devices(_))),
        "seed {seed}: {groups:?}"
    );
    for suggestion in &explanation.suggestions {
        let mut changed = claims.to_vec();
        follow(&suggestion.change, &mut changed);
        let node = &nodes[suggestion.node[1..].parse::<usize>().unwrap()];
        assert!(
            node.first_solution(&changed).is_some(),
            "seed {seed}: {suggestion:?}"
        );
    }
    explanation.suggestions.len()
}

#[test]
fn the_planner_picks_what_an_exhaustive_search_picks() {
    let (mut placed, mut refused, mut suggested) = (0, 0, 0);
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let twins = random_devices(rng);
        let mut nodes = [twins.clone(), random_devices(rng), twins].map(|devices| Node {
            devices,
            taken: Vec::new(),
        });
        let objects: Vec<_> = nodes
            .iter()
            .enumerate()
            .flat_map(|(index, it)| node_objects(&format!("n{index}"), &it.devices))
            .collect();
        let mut cluster = cluster(objects.iter().chain([&class("any", "true")]));
        let kinds: Vec<Vec<_>> = (0..4)
            .map(|_| (0..rng.usize(1..=2)).map(|_| random_claim(rng)).collect())
            .collect();
        for _ in 0..8 {
            let claims = &kinds[rng.usize(..kinds.len())];
            let names = &["c0", "c1"][..claims.len()];
            for (name, claim) in names.iter().zip(claims) {
                cluster
                    .add_template(&typed(&claim_object(name, claim)))
                    .unwrap();
            }
            if rng.u8(..4) == 0 {
                cluster.fill(&[pod("trial", names)], 3).unwrap();
            }
            let rank = |picks: &[Pick]| {
                picks
                    .chunk_by(|a, b| a[..2] == b[..2])
                    .map(|it| it[0][2])
                    .sum::<usize>()
            };
            let solutions = nodes
                .iter()
                .enumerate()
                .filter_map(|(index, it)| Some((index, it.first_solution(claims)?)));
            match (
                cluster.place(&pod("p", names)).unwrap(),
                solutions.min_by_key(|it| rank(&it.1)),
            ) {
                (Verdict::Placed(placement), Some((index, picks))) => {
                    let results = placement
                        .claims
                        .iter()
                        .flat_map(|it| &it.allocation.devices)
                        .flat_map(|it| &it.results)
                        .flatten();
                    let got: Vec<_> = results
                        .map(|it| format!("{} {} {}", it.pool, it.request, it.device))
                        .collect();
                    let expected = picks.iter().map(|&[claim, request, choice, device]| {
                        let wants = &claims[claim].requests[request];
                        if !wants[choice].admin {
                            let amount = nodes[index].amount(&wants[choice], device);
                            nodes[index].taken.push((device, amount));
                        }
                        format!(
                            "n{index} {} d{device}",
                            name_of(request, (wants.len() > 1).then_some(choice))
                        )
                    });
                    assert_eq!(got, expected.collect::<Vec<_>>(), "seed {seed}");
                    placed += 1;
                }
                (Verdict::Refused(_), None) => {
                    suggested += check_explanation(&mut cluster, &nodes, claims, names, seed);
                    refused += 1;
                }
                (got, expected) => {
                    panic!("seed {seed}: {got:?}, but the exhaustive search gives {expected:?}")
                }
            }
        }
    }
    assert!(
        placed > 500 && refused > 500 && suggested > 250,
        "{placed} {refused} {suggested}"
    );
}

//! What the scheduler gave a claim, as demands on one node.

use k8s_openapi::api::resource::v1::{
    DeviceAllocationConfiguration, DeviceRequestAllocationResult, ResourceClaim,
};
use numaloom_accounting::Quantity;
use numaloom_placement::Demand;
use numaloom_topology::Bytes;

use crate::DRIVER;
use crate::capacity::Capacity;
use crate::claim_config::CpuConfig;

/// Why a claim's allocation cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AllocationError {
    /// The scheduler has not given it any of our devices.
    #[error("it is not allocated any device of {DRIVER}")]
    NotAllocated,
    /// Its devices are another node's.
    #[error("its device {device} is on node {node}, not on this one")]
    OtherNode {
        /// The device.
        device: String,
        /// The node that has it.
        node: String,
    },
    /// The scheduler took a shareable device whole.
    #[error(
        "device {0} was allocated with no amounts; turn on the DRAConsumableCapacity feature gate in the whole cluster"
    )]
    NoAmounts(String),
    /// An amount is not one that we publish.
    #[error("device {device} was allocated {amount:?} of {capacity:?}, which {problem}")]
    Amount {
        /// The device.
        device: String,
        /// The capacity's name.
        capacity: String,
        /// The amount, as written.
        amount: String,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// Its opaque config is not one that we know.
    #[error("the opaque config from its {origin} is wrong at {field}: {problem}")]
    Config {
        /// `spec` or `DeviceClass`.
        origin: &'static str,
        /// The path of the field.
        field: String,
        /// What is wrong with it.
        problem: String,
    },
}

/// One demand for each of our devices in the claim's allocation, in its order.
pub fn demands(claim: &ResourceClaim, node_name: &str) -> Result<Vec<Demand>, AllocationError> {
    let devices = claim
        .status
        .as_ref()
        .and_then(|status| status.allocation.as_ref()?.devices.as_ref());
    let devices = devices.ok_or(AllocationError::NotAllocated)?;
    let configs = configs(devices.config.as_deref().unwrap_or_default())?;

    let mut demands = Vec::new();
    for result in devices
        .results
        .iter()
        .flatten()
        .filter(|result| result.driver == DRIVER)
    {
        if result.pool != node_name {
            return Err(AllocationError::OtherNode {
                device: result.device.clone(),
                node: result.pool.clone(),
            });
        }
        let mut demand = demand(result)?;
        for (requests, config) in &configs {
            if requests.is_empty()
                || requests.contains(&result.request)
                || requests.contains(&demand.request)
            {
                config.apply(&mut demand);
            }
        }
        demands.push(demand);
    }
    if demands.is_empty() {
        Err(AllocationError::NotAllocated)
    } else {
        Ok(demands)
    }
}

/// Our configs with the requests that each is for, a class's first so that the claim's own win.
fn configs(
    all: &[DeviceAllocationConfiguration],
) -> Result<Vec<(&[String], CpuConfig)>, AllocationError> {
    let (from_class, from_claim): (Vec<_>, Vec<_>) =
        all.iter().partition(|config| config.source == "FromClass");
    let mut configs = Vec::new();
    for (origin, group) in [("DeviceClass", from_class), ("spec", from_claim)] {
        for config in group {
            if let Some(opaque) = config
                .opaque
                .as_ref()
                .filter(|opaque| opaque.driver == DRIVER)
            {
                let parsed =
                    CpuConfig::parse(&opaque.parameters.0).map_err(|(field, problem)| {
                        AllocationError::Config {
                            origin,
                            field,
                            problem,
                        }
                    })?;
                configs.push((config.requests.as_deref().unwrap_or_default(), parsed));
            }
        }
    }
    Ok(configs)
}

fn demand(result: &DeviceRequestAllocationResult) -> Result<Demand, AllocationError> {
    let mut demand = Demand::default();
    // A `firstAvailable` choice is written `request/choice`. Containers name the request.
    demand.request = result
        .request
        .split('/')
        .next()
        .unwrap_or_default()
        .to_owned();
    demand.device.clone_from(&result.device);
    demand.share_id.clone_from(&result.share_id);
    demand.admin_access = result.admin_access.unwrap_or(false);

    let is_gpu = result.device.starts_with("gpu-");
    if result.consumed_capacity.is_none()
        && result.share_id.is_none()
        && !is_gpu
        && !demand.admin_access
    {
        return Err(AllocationError::NoAmounts(result.device.clone()));
    }
    for (name, amount) in result.consumed_capacity.iter().flatten() {
        let wrong = |problem| AllocationError::Amount {
            device: result.device.clone(),
            capacity: name.clone(),
            amount: amount.0.clone(),
            problem,
        };
        let units = Quantity::try_from(amount).ok().and_then(Quantity::to_units);
        let units = units.ok_or_else(|| wrong("is not a quantity of zero or more"))?;
        match Capacity::parse(name).ok_or_else(|| wrong("is not one of its capacities"))? {
            Capacity::Cpu => demand.cpus = units.try_into().map_err(|_| wrong("is too large"))?,
            Capacity::Memory => demand.memory = Bytes(units),
            Capacity::Hugepages(size) => drop(demand.hugepages.insert(size, Bytes(units))),
        }
    }
    Ok(demand)
}

#[cfg(test)]
mod tests {
    use numaloom_placement::Strategy;
    use serde_json::{Value, json};

    use super::*;

    fn result(request: &str, consumed: Value) -> Value {
        json!({"driver": DRIVER, "pool": "n1", "device": "numa-1", "request": request, "consumedCapacity": consumed})
    }

    fn config(source: &str, requests: &[&str], parameters: Value) -> Value {
        json!({"source": source, "requests": requests, "opaque": {"driver": DRIVER, "parameters": parameters}})
    }

    fn read(results: &[Value], config: &[Value]) -> Result<Vec<Demand>, String> {
        let claim = json!({"metadata": {}, "spec": {}, "status": {"allocation": {"devices": {"results": results, "config": config}}}});
        demands(&serde_json::from_value(claim).unwrap(), "n1").map_err(|error| error.to_string())
    }

    #[test]
    fn amounts_are_read_and_other_drivers_are_passed_over() {
        let nic =
            json!({"driver": "dra.net", "pool": "elsewhere", "device": "eth0", "request": "nic"});
        let theirs = json!({"source": "FromClaim", "opaque": {"driver": "dra.net", "parameters": {"mtu": 9000}}});
        let ours = result(
            "host/near",
            json!({"cpu": "4", "numaloom.dev/memory": "1Gi", "hugepages_2Mi": "8Mi"}),
        );
        let [demand] = &read(&[nic, ours], &[theirs]).unwrap()[..] else {
            panic!("one demand was expected")
        };
        assert_eq!(
            (demand.request.as_str(), demand.cpus, demand.memory),
            ("host", 4, Bytes::gib(1))
        );
        assert_eq!(demand.hugepages, [(Bytes::mib(2), Bytes::mib(8))].into());
    }

    #[test]
    fn a_claims_config_wins_over_its_class_field_by_field() {
        let results = [
            result("a/first", json!({"cpu": "1"})),
            result("b", json!({"cpu": "1"})),
        ];
        let own = json!({"apiVersion": "numaloom.dev/v1alpha1", "kind": "CPUConfig", "placement": "pack"});
        let configs = [
            config("FromClaim", &["a"], own),
            config(
                "FromClass",
                &[],
                json!({"placement": "spread", "sharedPool": true}),
            ),
        ];
        let got: Vec<_> = read(&results, &configs)
            .unwrap()
            .iter()
            .map(|demand| (demand.strategy, demand.shared_pool))
            .collect();
        assert_eq!(got, [(Strategy::Pack, true), (Strategy::Spread, true)]);
    }

    #[test]
    fn wrong_config_names_its_field() {
        for (parameters, expected) in [
            (
                json!({"placment": "pack"}),
                "at parameters.placment: unknown field `placment`, expected one of",
            ),
            (
                json!({"placement": "tight"}),
                "at parameters.placement: unknown variant `tight`, expected `pack` or `spread`",
            ),
            (
                json!({"sharedPool": "yes"}),
                "at parameters.sharedPool: invalid type: string \"yes\", expected a boolean",
            ),
            (
                json!({"kind": "GpuConfig"}),
                "at parameters.kind: unknown variant `GpuConfig`, expected `CPUConfig`",
            ),
            (
                json!("pack"),
                "at parameters: invalid type: string \"pack\", expected a CPUConfig object",
            ),
        ] {
            let error = read(
                &[result("a", json!({}))],
                &[config("FromClaim", &["other"], parameters)],
            )
            .unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn an_allocation_that_is_not_ours_to_serve_is_refused() {
        let refusal = |result| read(&[result], &[]).unwrap_err();
        assert!(read(&[], &[]).unwrap_err().contains("not allocated"));
        assert!(refusal(result("a", Value::Null)).contains("DRAConsumableCapacity"));
        assert!(refusal(result("a", json!({"cpu": "-1"}))).contains("\"-1\" of \"cpu\""));
        assert!(refusal(result("a", json!({"disk": "1"}))).contains("not one of its capacities"));
        let mut elsewhere = result("a", json!({}));
        elsewhere["pool"] = json!("n2");
        assert!(refusal(elsewhere).contains("on node n2"));
    }
}

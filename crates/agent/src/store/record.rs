//! The format of a claim's state file. Its types are its own, so that the ledger's can change freely.
//!
//! A file is two lines of JSON: the record, with its `version`, and then the CRC-32 of that first line. Fields may be
//! added within a version, and a reader passes over those that it does not know.

use std::collections::{BTreeMap, BTreeSet};
use std::error::Error;

use numaloom_placement::{ClaimId, GpuGrant, Grant, Hold, Requests, Share, User, ZoneGrant};
use numaloom_topology::{Bytes, MigId, NumaId};
use serde::{Deserialize, Serialize};
use serde_json::json;

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Record {
    version: u64,
    namespace: String,
    name: String,
    uid: String,
    grants: Vec<GrantRecord>,
    pods: Vec<PodRecord>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct GrantRecord {
    request: String,
    device: String,
    share_id: Option<String>,
    share: ShareRecord,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
enum ShareRecord {
    Zone {
        numa_node: u32,
        cpus: String,
        memory_bytes: u64,
        hugepage_bytes_by_size: BTreeMap<u64, u64>,
        shared_pool: bool,
    },
    Gpu {
        pci_address: String,
        /// The GPU instance and the compute instance.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        mig: Option<(u32, u32)>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        memory_bytes: Option<u64>,
        numa_node: Option<u32>,
        memory_nodes: String,
        cdi_device: Option<String>,
        device_nodes: Vec<String>,
        admin_access: bool,
    },
}

#[derive(Serialize, Deserialize)]
struct PodRecord {
    uid: String,
    name: String,
    /// The requests that each container takes, or null for all.
    containers: BTreeMap<String, Option<BTreeSet<String>>>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Unreadable {
    Damaged(String),
    LaterVersion(u64),
}

pub(super) fn encode(hold: &Hold) -> Vec<u8> {
    let ClaimId {
        namespace,
        name,
        uid,
    } = hold.claim.clone();
    let record = Record {
        version: VERSION,
        namespace,
        name,
        uid,
        grants: hold.grants.iter().cloned().map(GrantRecord::from).collect(),
        pods: hold.users.iter().cloned().map(PodRecord::from).collect(),
    };
    seal(&json!(record).to_string()).into_bytes()
}

fn seal(line: &str) -> String {
    format!(
        "{line}\n{{\"crc32\":{}}}\n",
        crc32fast::hash(line.as_bytes())
    )
}

/// Reads the file of the claim `uid`.
pub(super) fn decode(file: &[u8], uid: &str) -> Result<Hold, Unreadable> {
    let damaged = |problem: &dyn ToString| Unreadable::Damaged(problem.to_string());
    let file = String::from_utf8_lossy(file);
    let line = file.lines().next().unwrap_or_default();
    if file != seal(line) {
        return Err(damaged(&"its checksum is missing or wrong"));
    }
    let value: serde_json::Value = serde_json::from_str(line).map_err(|error| damaged(&error))?;
    if let Some(version) = value["version"]
        .as_u64()
        .filter(|version| *version > VERSION)
    {
        return Err(Unreadable::LaterVersion(version));
    }
    let Record {
        namespace,
        name,
        uid: own_uid,
        grants,
        pods,
        ..
    } = serde_json::from_value(value).map_err(|error| damaged(&error))?;
    if own_uid != uid {
        return Err(damaged(&"it is another claim's"));
    }
    let grants = grants
        .into_iter()
        .map(GrantRecord::into_grant)
        .collect::<Result<_, _>>()
        .map_err(|error| damaged(&error))?;
    let mut hold = Hold::new(
        ClaimId {
            namespace,
            name,
            uid: own_uid,
        },
        grants,
    );
    hold.users = pods.into_iter().map(PodRecord::into_user).collect();
    Ok(hold)
}

impl From<Grant> for GrantRecord {
    fn from(grant: Grant) -> Self {
        let share = match grant.share {
            Share::Zone(zone) => ShareRecord::Zone {
                numa_node: zone.numa_node.0,
                cpus: zone.cpus.to_string(),
                memory_bytes: zone.memory.0,
                hugepage_bytes_by_size: zone
                    .hugepages
                    .iter()
                    .map(|(size, amount)| (size.0, amount.0))
                    .collect(),
                shared_pool: zone.shared_pool,
            },
            Share::Gpu(gpu) => ShareRecord::Gpu {
                pci_address: gpu.pci_address.to_string(),
                mig: gpu.mig.map(|id| (id.gpu_instance, id.compute_instance)),
                memory_bytes: gpu.memory.map(|memory| memory.0),
                numa_node: gpu.numa_node.map(u32::from),
                memory_nodes: gpu.memory_nodes.to_string(),
                cdi_device: gpu.cdi_device,
                device_nodes: gpu.device_nodes,
                admin_access: gpu.admin_access,
            },
        };
        Self {
            request: grant.request,
            device: grant.device,
            share_id: grant.share_id,
            share,
        }
    }
}

impl GrantRecord {
    fn into_grant(self) -> Result<Grant, Box<dyn Error>> {
        let share = match self.share {
            ShareRecord::Zone {
                numa_node,
                cpus,
                memory_bytes,
                hugepage_bytes_by_size,
                shared_pool,
            } => {
                let mut zone = ZoneGrant::default();
                zone.numa_node = NumaId(numa_node);
                zone.cpus = cpus.parse()?;
                zone.memory = Bytes(memory_bytes);
                zone.hugepages = hugepage_bytes_by_size
                    .into_iter()
                    .map(|(size, amount)| (Bytes(size), Bytes(amount)))
                    .collect();
                zone.shared_pool = shared_pool;
                Share::Zone(zone)
            }
            ShareRecord::Gpu {
                pci_address,
                mig,
                memory_bytes,
                numa_node,
                memory_nodes,
                cdi_device,
                device_nodes,
                admin_access,
            } => {
                let mut gpu = GpuGrant::default();
                gpu.pci_address = pci_address.parse()?;
                gpu.mig = mig.map(|(gpu_instance, compute_instance)| MigId {
                    gpu_instance,
                    compute_instance,
                });
                gpu.memory = memory_bytes.map(Bytes);
                gpu.numa_node = numa_node.map(NumaId);
                gpu.memory_nodes = memory_nodes.parse()?;
                gpu.cdi_device = cdi_device;
                gpu.device_nodes = device_nodes;
                gpu.admin_access = admin_access;
                Share::Gpu(gpu)
            }
        };
        Ok(Grant::new(self.request, self.device, self.share_id, share))
    }
}

impl From<User> for PodRecord {
    fn from(user: User) -> Self {
        let listed = |requests| match requests {
            Requests::All => None,
            Requests::Only(names) => Some(names),
        };
        let containers = user
            .containers
            .into_iter()
            .map(|(name, requests)| (name, listed(requests)))
            .collect();
        Self {
            uid: user.uid,
            name: user.name,
            containers,
        }
    }
}

impl PodRecord {
    fn into_user(self) -> User {
        let containers = self
            .containers
            .into_iter()
            .map(|(name, listed)| (name, listed.map_or(Requests::All, Requests::Only)));
        User::new(self.uid, self.name, containers.collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixture;

    /// Every later release must read this file, so it is never edited.
    const VERSION_1: &str = include_str!("version-1.jsonl");

    #[test]
    fn a_file_of_version_1_opens_whole() {
        assert_eq!(
            decode(VERSION_1.as_bytes(), "uid-a"),
            Ok(fixture::hold("a", 1))
        );
    }

    #[test]
    fn any_cut_or_flipped_byte_is_noticed() {
        let file = encode(&fixture::hold("a", 1));
        assert!(decode(&file, "uid-a").is_ok());
        for place in 0..file.len() {
            let mut flipped = file.clone();
            flipped[place] ^= 2;
            for bad in [&file[..place], &flipped] {
                assert!(
                    matches!(decode(bad, "uid-a"), Err(Unreadable::Damaged(_))),
                    "at byte {place}"
                );
            }
        }
    }

    #[test]
    fn an_unknown_field_is_passed_over_and_a_later_version_is_not() {
        let edited = |new| {
            decode(
                seal(
                    &VERSION_1
                        .lines()
                        .next()
                        .unwrap()
                        .replace("\"version\":1", new),
                )
                .as_bytes(),
                "uid-a",
            )
        };
        assert_eq!(
            edited("\"version\":1,\"colour\":\"red\""),
            Ok(fixture::hold("a", 1))
        );
        assert_eq!(edited("\"version\":2"), Err(Unreadable::LaterVersion(2)));
    }
}

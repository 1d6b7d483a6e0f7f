//! A container's cgroup values.

use std::collections::BTreeMap;

use prost::Message;

/// Cgroup values. In an adjustment or an update, what is unset stays as it is.
#[derive(Clone, PartialEq, Eq, Message)]
#[non_exhaustive]
pub struct LinuxResources {
    /// The memory controller.
    #[prost(message, optional, tag = "1")]
    pub memory: Option<LinuxMemory>,
    /// The cpu and cpuset controllers.
    #[prost(message, optional, tag = "2")]
    pub cpu: Option<LinuxCpu>,
    /// The hugetlb controller.
    #[prost(message, repeated, tag = "3")]
    pub hugepage_limits: Vec<HugepageLimit>,
    /// Any cgroup v2 file, by its name.
    #[prost(btree_map = "string, string", tag = "6")]
    pub unified: BTreeMap<String, String>,
}

/// Memory limits in bytes, where -1 means unlimited.
#[derive(Clone, PartialEq, Eq, Message)]
#[non_exhaustive]
pub struct LinuxMemory {
    /// The hard limit.
    #[prost(message, optional, tag = "1")]
    pub limit: Option<i64>,
    /// The soft limit.
    #[prost(message, optional, tag = "2")]
    pub reservation: Option<i64>,
    /// The limit of memory plus swap.
    #[prost(message, optional, tag = "3")]
    pub swap: Option<i64>,
}

/// CPU time and placement.
#[derive(Clone, PartialEq, Eq, Message)]
#[non_exhaustive]
pub struct LinuxCpu {
    /// The weight, at 1024 a CPU.
    #[prost(message, optional, tag = "1")]
    pub shares: Option<u64>,
    /// Microseconds of CPU time per period, where -1 means unlimited.
    #[prost(message, optional, tag = "2")]
    pub quota: Option<i64>,
    /// The period in microseconds.
    #[prost(message, optional, tag = "3")]
    pub period: Option<u64>,
    /// `cpuset.cpus`. Empty means unset.
    #[prost(string, tag = "6")]
    pub cpus: String,
    /// `cpuset.mems`. Empty means unset.
    #[prost(string, tag = "7")]
    pub mems: String,
}

/// The limit for one size of hugepage.
#[derive(Clone, PartialEq, Eq, Message)]
#[non_exhaustive]
pub struct HugepageLimit {
    /// As the cgroup's files spell it: `64KB`, `2MB`, `1GB`.
    #[prost(string, tag = "1")]
    pub page_size: String,
    /// Bytes.
    #[prost(uint64, tag = "2")]
    pub limit: u64,
}

impl LinuxResources {
    // These two let `value_accessors` serve this type and the types that hold one alike.
    fn resources(&self) -> Option<&Self> {
        Some(self)
    }

    fn resources_mut(&mut self) -> &mut Self {
        self
    }
}

/// Getters and setters for single values, on a type with `resources` and `resources_mut`.
macro_rules! value_accessors {
    ($type:ty) => {
        impl $type {
            /// `cpuset.cpus`, if set.
            pub fn cpus(&self) -> Option<&str> {
                Some(self.resources()?.cpu.as_ref()?.cpus.as_str()).filter(|list| !list.is_empty())
            }

            /// `cpuset.mems`, if set.
            pub fn mems(&self) -> Option<&str> {
                Some(self.resources()?.cpu.as_ref()?.mems.as_str()).filter(|list| !list.is_empty())
            }

            /// The CPU quota in microseconds per period, if set. -1 means unlimited.
            pub fn cpu_quota(&self) -> Option<i64> {
                self.resources()?.cpu.as_ref()?.quota
            }

            /// The memory limit in bytes, if set. -1 means unlimited.
            pub fn memory_limit(&self) -> Option<i64> {
                self.resources()?.memory.as_ref()?.limit
            }

            /// The limit in bytes for pages of a size such as `2MB`, if set. Runtimes append to the
            /// list of limits, so the last entry counts.
            pub fn hugepage_limit(&self, page_size: &str) -> Option<u64> {
                let limits = &self.resources()?.hugepage_limits;
                Some(
                    limits
                        .iter()
                        .rfind(|limit| limit.page_size == page_size)?
                        .limit,
                )
            }

            /// Sets `cpuset.cpus` to a list such as `0-3,8`. An empty list changes nothing.
            pub fn set_cpus(&mut self, list: impl ToString) -> &mut Self {
                self.resources_mut().cpu.get_or_insert_default().cpus = list.to_string();
                self
            }

            /// Sets `cpuset.mems` to a list such as `0-1`. An empty list changes nothing.
            pub fn set_mems(&mut self, list: impl ToString) -> &mut Self {
                self.resources_mut().cpu.get_or_insert_default().mems = list.to_string();
                self
            }

            /// Sets the CPU quota in microseconds per period. -1 lifts it.
            pub fn set_cpu_quota(&mut self, quota: i64) -> &mut Self {
                self.resources_mut().cpu.get_or_insert_default().quota = Some(quota);
                self
            }

            /// Sets the memory limit in bytes. -1 lifts it.
            pub fn set_memory_limit(&mut self, bytes: i64) -> &mut Self {
                self.resources_mut().memory.get_or_insert_default().limit = Some(bytes);
                self
            }

            /// Sets the limit in bytes for pages of a size such as `2MB` or `1GB`.
            pub fn set_hugepage_limit(
                &mut self,
                page_size: impl Into<String>,
                bytes: u64,
            ) -> &mut Self {
                let page_size = page_size.into();
                let limits = &mut self.resources_mut().hugepage_limits;
                limits.retain(|limit| limit.page_size != page_size);
                limits.push($crate::HugepageLimit {
                    page_size,
                    limit: bytes,
                });
                self
            }
        }
    };
}

/// Accessors for a type that keeps its resources in `linux.resources`.
macro_rules! resource_accessors {
    ($type:ty) => {
        impl $type {
            /// Its resources, if any are set.
            pub fn resources(&self) -> Option<&$crate::LinuxResources> {
                self.linux.as_ref()?.resources.as_ref()
            }

            /// Its resources, made empty if there were none.
            pub fn resources_mut(&mut self) -> &mut $crate::LinuxResources {
                self.linux
                    .get_or_insert_default()
                    .resources
                    .get_or_insert_default()
            }
        }

        $crate::api::resources::value_accessors!($type);
    };
}

value_accessors!(LinuxResources);

pub(super) use {resource_accessors, value_accessors};

//! The few NVML calls that we make, as safe functions. One that an older driver lacks is "not supported".
//!
//! Each signature and layout here is that of `nvml.h`. NVIDIA never changes one: it adds a name that ends in `_v2`.
#![allow(unsafe_code, reason = "this is the boundary with a C library")]

use std::error::Error;
use std::ffi::{CStr, CString, c_char, c_ulong, c_void};
use std::path::Path;
use std::{fmt, ptr};

/// An `nvmlReturn_t` other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Code(u32);

impl Code {
    const NOT_SUPPORTED: Self = Self(3);
    pub(crate) const NO_PERMISSION: Self = Self(4);
    const TIMEOUT: Self = Self(10);
    pub(crate) const GPU_IS_LOST: Self = Self(15);
    pub(crate) const RESET_REQUIRED: Self = Self(16);
    pub(crate) const OPERATING_SYSTEM: Self = Self(17);
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let meaning = match self.0 {
            3 => "not supported",
            4 | 17 => "the device files may not be opened",
            9 => "the driver is not loaded",
            15 => "a GPU is lost",
            18 => "the library and the kernel module are of different versions",
            _ => "an error",
        };
        write!(f, "{meaning} (NVML code {})", self.0)
    }
}

type Result<T> = std::result::Result<T, Code>;
type Handle = *mut c_void;

pub(crate) const EVENT_DOUBLE_BIT_ECC: u64 = 0x2;
pub(crate) const EVENT_XID: u64 = 0x8;

macro_rules! call {
    ($nvml:expr, $name:expr $(, $value:expr => $type:ty)*) => {{
        // SAFETY: the caller gives the types that `nvml.h` declares for this name.
        match unsafe { $nvml.0.get::<unsafe extern "C" fn($($type),*) -> u32>($name.as_bytes()) } {
            // SAFETY: handles come from this library, and each pointer is to a live value of the size that it writes.
            Ok(function) => match unsafe { function($($value),*) } {
                0 => Ok(()),
                code => Err(Code(code)),
            },
            Err(_) => Err(Code::NOT_SUPPORTED),
        }
    }};
}

/// The library, initialised. It is never unloaded, since its threads may still run: the process ends instead.
pub(crate) struct Nvml(&'static libloading::Library);

impl Nvml {
    pub(crate) fn load(path: &Path) -> std::result::Result<Self, String> {
        // SAFETY: this runs the library's initialisers, in a process that exists only for it.
        let library = unsafe { libloading::Library::new(path) }
            .map_err(|error| format!("cannot load NVML: {}", error.source().unwrap_or(&error)))?;
        let nvml = Self(Box::leak(Box::new(library)));
        call!(nvml, "nvmlInit_v2").map_err(|code| format!("cannot start NVML: {code}"))?;
        Ok(nvml)
    }

    /// NVML opens a GPU only now.
    pub(crate) fn device(&self, pci_address: &str) -> Result<Device<'_>> {
        let address = CString::new(pci_address).unwrap_or_default();
        let mut handle = ptr::null_mut();
        call!(self, "nvmlDeviceGetHandleByPciBusId_v2", address.as_ptr() => *const c_char, &mut handle => *mut Handle)?;
        Ok(Device { nvml: self, handle })
    }

    pub(crate) fn event_set(&self) -> Result<EventSet<'_>> {
        let mut handle = ptr::null_mut();
        call!(self, "nvmlEventSetCreate", &mut handle => *mut Handle)?;
        Ok(EventSet { nvml: self, handle })
    }
}

/// A GPU or a MIG instance.
#[derive(Clone, Copy)]
pub(crate) struct Device<'a> {
    nvml: &'a Nvml,
    handle: Handle,
}

#[repr(C)]
#[derive(Default)]
struct FieldValue {
    id: u32,
    scope: u32,
    timestamp: i64,
    latency: i64,
    value_type: u32,
    code: u32,
    /// A union of 8 bytes, whose first four are an `unsigned int`.
    value: [u32; 2],
}

impl Device<'_> {
    fn text(&self, name: &str) -> Result<String> {
        let mut buffer = [0_u8; 96];
        call!(self.nvml, name, self.handle => Handle, buffer.as_mut_ptr() => *mut u8, 96 => u32)?;
        let text = CStr::from_bytes_until_nul(&buffer).unwrap_or_default();
        Ok(text.to_string_lossy().into_owned())
    }

    fn number(&self, name: &str) -> Result<u32> {
        let mut number = 0;
        call!(self.nvml, name, self.handle => Handle, &mut number => *mut u32)?;
        Ok(number)
    }

    pub(crate) fn uuid(&self) -> Result<String> {
        self.text("nvmlDeviceGetUUID")
    }

    pub(crate) fn name(&self) -> Result<String> {
        self.text("nvmlDeviceGetName")
    }

    pub(crate) fn memory_bytes(&self) -> Result<u64> {
        let mut total_free_used = [0; 3];
        call!(self.nvml, "nvmlDeviceGetMemoryInfo", self.handle => Handle, &mut total_free_used => *mut [u64; 3])?;
        Ok(total_free_used[0])
    }

    pub(crate) fn memory_node(&self) -> Result<u32> {
        self.number("nvmlDeviceGetNumaNodeId")
    }

    pub(crate) fn near_nodes(&self) -> Result<Vec<u32>> {
        const WORDS: u32 = 16;
        const SCOPE_NODE: u32 = 0;
        let mut mask: [c_ulong; WORDS as usize] = [0; _];
        call!(self.nvml, "nvmlDeviceGetMemoryAffinity", self.handle => Handle, WORDS => u32, mask.as_mut_ptr() => *mut c_ulong, SCOPE_NODE => u32)?;
        let is_set =
            |id: &u32| mask[(id / c_ulong::BITS) as usize] >> (id % c_ulong::BITS) & 1 == 1;
        Ok((0..WORDS * c_ulong::BITS).filter(is_set).collect())
    }

    pub(crate) fn has_nvlink_to(&self, other: &Self) -> Result<bool> {
        const NVLINK: u32 = 2;
        let mut status = u32::MAX;
        call!(self.nvml, "nvmlDeviceGetP2PStatus", self.handle => Handle, other.handle => Handle, NVLINK => u32, &mut status => *mut u32)?;
        Ok(status == 0)
    }

    pub(crate) fn is_in_mig_mode(&self) -> Result<bool> {
        let (mut current, mut pending) = (0, 0);
        call!(self.nvml, "nvmlDeviceGetMigMode", self.handle => Handle, &mut current => *mut u32, &mut pending => *mut u32)?;
        Ok(current == 1)
    }

    pub(crate) fn mig_instances(&self) -> Result<Vec<Self>> {
        // The indexes have gaps.
        let at = |index| {
            let mut handle = ptr::null_mut();
            call!(self.nvml, "nvmlDeviceGetMigDeviceHandleByIndex", self.handle => Handle, index => u32, &mut handle => *mut Handle).ok()?;
            Some(Self { handle, ..*self })
        };
        Ok((0..self.number("nvmlDeviceGetMaxMigDeviceCount")?)
            .filter_map(at)
            .collect())
    }

    pub(crate) fn gpu_instance(&self) -> Result<u32> {
        self.number("nvmlDeviceGetGpuInstanceId")
    }

    pub(crate) fn compute_instance(&self) -> Result<u32> {
        self.number("nvmlDeviceGetComputeInstanceId")
    }

    /// Since the last reset.
    pub(crate) fn uncorrected_errors(&self) -> Result<u64> {
        const UNCORRECTED: u32 = 1;
        const VOLATILE: u32 = 0;
        let mut count = 0;
        call!(self.nvml, "nvmlDeviceGetTotalEccErrors", self.handle => Handle, UNCORRECTED => u32, VOLATILE => u32, &mut count => *mut u64)?;
        Ok(count)
    }

    pub(crate) fn has_failed_remap(&self) -> Result<bool> {
        let [mut corrected, mut uncorrected, mut pending, mut failed] = [0; 4];
        call!(self.nvml, "nvmlDeviceGetRemappedRows", self.handle => Handle, &mut corrected => *mut u32, &mut uncorrected => *mut u32, &mut pending => *mut u32, &mut failed => *mut u32)?;
        Ok(failed != 0)
    }

    /// The driver's own verdict, which only recent ones give.
    pub(crate) fn needs_recovery(&self) -> Result<bool> {
        const RECOVERY_ACTION: u32 = 230;
        const NONE: u32 = 0;
        // This is about the link to other nodes, and no reset of the GPU would end it.
        const RECOVER_IMEX_DOMAIN: u32 = 5;
        let mut field = FieldValue {
            id: RECOVERY_ACTION,
            ..FieldValue::default()
        };
        call!(self.nvml, "nvmlDeviceGetFieldValues", self.handle => Handle, 1 => i32, &mut field => *mut FieldValue)?;
        match field.code {
            0 => Ok(!matches!(field.value[0], NONE | RECOVER_IMEX_DOMAIN)),
            code => Err(Code(code)),
        }
    }
}

pub(crate) struct EventSet<'a> {
    nvml: &'a Nvml,
    handle: Handle,
}

#[repr(C)]
pub(crate) struct EventData {
    device: Handle,
    pub(crate) kind: u64,
    pub(crate) data: u64,
    gpu_and_compute_instance: [u32; 2],
}

impl EventData {
    pub(crate) fn is_of(&self, device: &Device) -> bool {
        self.device == device.handle
    }
}

impl EventSet<'_> {
    /// Adds those `kinds` of event that `device` has.
    pub(crate) fn add(&self, device: &Device, kinds: u64) -> Result<()> {
        let mut supported = 0;
        call!(self.nvml, "nvmlDeviceGetSupportedEventTypes", device.handle => Handle, &mut supported => *mut u64)?;
        call!(self.nvml, "nvmlDeviceRegisterEvents", device.handle => Handle, kinds & supported => u64, self.handle => Handle)
    }

    pub(crate) fn wait(&self, milliseconds: u32) -> Result<Option<EventData>> {
        let mut event = EventData {
            device: ptr::null_mut(),
            kind: 0,
            data: 0,
            gpu_and_compute_instance: [0; 2],
        };
        match call!(self.nvml, "nvmlEventSetWait_v2", self.handle => Handle, &mut event => *mut EventData, milliseconds => u32)
        {
            Ok(()) => Ok(Some(event)),
            Err(Code::TIMEOUT) => Ok(None),
            Err(code) => Err(code),
        }
    }
}

//! A stand-in for `libnvidia-ml.so`, which `rustc` builds on its own. It answers from the files in the folder
//! `stand-in` beside it, where each GPU has a folder named by its PCI address.
#![allow(unsafe_code, non_snake_case, reason = "it exports NVML's functions")]

use std::collections::VecDeque;
use std::ffi::{CStr, c_char};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{process, thread};

const NOT_SUPPORTED: u32 = 3;
const NOT_FOUND: u32 = 6;
const TIMEOUT: u32 = 10;

static HOME: LazyLock<PathBuf> = LazyLock::new(|| {
    let maps = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let library = maps
        .split_whitespace()
        .find(|word| word.contains("libnvidia-ml"));
    Path::new(library.unwrap_or("/")).with_file_name("stand-in")
});

#[derive(Default)]
struct State {
    /// A handle is a place in this, from 1.
    folders: Vec<PathBuf>,
    /// Each handle with the kinds of event that were asked for.
    registered: Vec<(usize, u64)>,
    events_read: String,
    events: VecDeque<Event>,
    locks: Vec<File>,
}

#[repr(C)]
struct Event {
    device: usize,
    kind: u64,
    data: u64,
    instances: [u32; 2],
}

fn state() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
    STATE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Stands for the open device file, which keeps a module from being unloaded and a GPU from being reset.
fn hold_open(folder: &Path) {
    let file = File::open(folder)
        .ok()
        .filter(|it| it.lock_shared().is_ok());
    state().locks.extend(file);
}

fn text(path: PathBuf) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

fn fact(device: usize, name: &str) -> Option<String> {
    text(state().folders[device - 1].join(name))
}

fn open(folder: PathBuf, handle: &mut usize) -> u32 {
    if !folder.is_dir() {
        return NOT_FOUND;
    }
    if let Some(code) = text(folder.join("error")).and_then(|it| it.parse().ok()) {
        return code;
    }
    hold_open(&folder);
    let mut state = state();
    state.folders.push(folder);
    *handle = state.folders.len();
    0
}

fn number<T: std::str::FromStr>(device: usize, name: &str, out: &mut T) -> u32 {
    let value = fact(device, name).and_then(|it| it.parse().ok());
    value
        .map(|value| *out = value)
        .map_or(NOT_SUPPORTED, |()| 0)
}

fn string(device: usize, name: &str, out: &mut [u8; 96], length: u32) -> u32 {
    assert!(length >= 96);
    let value = fact(device, name).unwrap_or_default() + "\0";
    out[..value.len()].copy_from_slice(value.as_bytes());
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlInit_v2() -> u32 {
    hold_open(&HOME);
    print!("a library may print, and not end its line");
    let _ = std::io::Write::flush(&mut std::io::stdout());
    match text(HOME.join("init")).as_deref() {
        Some("crash") => process::abort(),
        Some("hang") => loop {
            thread::park();
        },
        code => code.and_then(|it| it.parse().ok()).unwrap_or(0),
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn nvmlDeviceGetHandleByPciBusId_v2(
    address: *const c_char,
    handle: &mut usize,
) -> u32 {
    // SAFETY: NVML's callers pass a C string.
    let address = unsafe { CStr::from_ptr(address) };
    open(HOME.join(&*address.to_string_lossy()), handle)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetUUID(device: usize, out: &mut [u8; 96], length: u32) -> u32 {
    string(device, "uuid", out, length)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetName(device: usize, out: &mut [u8; 96], length: u32) -> u32 {
    string(device, "name", out, length)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMemoryInfo(device: usize, out: &mut [u64; 3]) -> u32 {
    let error = fact(device, "error").and_then(|it| it.parse().ok());
    error.unwrap_or_else(|| number(device, "memory", &mut out[0]))
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMemoryAffinity(
    device: usize,
    _words: u32,
    mask: &mut u64,
    _scope: u32,
) -> u32 {
    number(device, "node-mask", mask)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetP2PStatus(
    one: usize,
    other: usize,
    capability: u32,
    status: &mut u32,
) -> u32 {
    let switch = fact(one, "switch").filter(|_| capability == 2);
    *status = if switch.is_some() && switch == fact(other, "switch") {
        0
    } else {
        5
    };
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMigMode(device: usize, current: &mut u32, _pending: &mut u32) -> u32 {
    number(device, "mig-mode", current)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMaxMigDeviceCount(_device: usize, count: &mut u32) -> u32 {
    *count = 7;
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetMigDeviceHandleByIndex(
    device: usize,
    index: u32,
    handle: &mut usize,
) -> u32 {
    let folder = state().folders[device - 1].join(format!("mig{index}"));
    open(folder, handle)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetGpuInstanceId(device: usize, id: &mut u32) -> u32 {
    number(device, "gi", id)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetComputeInstanceId(device: usize, id: &mut u32) -> u32 {
    number(device, "ci", id)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetTotalEccErrors(
    device: usize,
    kind: u32,
    counter: u32,
    count: &mut u64,
) -> u32 {
    assert_eq!(
        (kind, counter),
        (1, 0),
        "only uncorrected errors since the last reset matter"
    );
    number(device, "ecc", count)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetRemappedRows(
    device: usize,
    _: &mut u32,
    _: &mut u32,
    _: &mut u32,
    failed: &mut u32,
) -> u32 {
    number(device, "remap-failed", failed)
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetFieldValues(device: usize, count: i32, field: &mut [u32; 10]) -> u32 {
    assert_eq!((count, field[0]), (1, 230));
    field[7] = number(device, "recovery-action", &mut field[8]);
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlEventSetCreate(set: &mut usize) -> u32 {
    *set = 1;
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceGetSupportedEventTypes(_device: usize, kinds: &mut u64) -> u32 {
    *kinds = 0x1f;
    0
}

#[unsafe(no_mangle)]
extern "C" fn nvmlDeviceRegisterEvents(device: usize, kinds: u64, _set: usize) -> u32 {
    state().registered.push((device, kinds));
    0
}

/// Gives each line of the file `events` once for each new content of that file.
#[unsafe(no_mangle)]
extern "C" fn nvmlEventSetWait_v2(_set: usize, out: &mut Event, milliseconds: u32) -> u32 {
    let mut state = state();
    let lines = text(HOME.join("events")).unwrap_or_default();
    if lines != state.events_read {
        let event = |line: &str| {
            let (address, what) = line.split_once(' ')?;
            let (kind, data) = what.parse().map_or((0x2, 0), |xid| (0x8, xid));
            let is_asked = |(device, kinds): &&(usize, u64)| {
                kinds & kind != 0 && state.folders[device - 1].ends_with(address)
            };
            let device = state.registered.iter().find(is_asked)?.0;
            Some(Event {
                device,
                kind,
                data,
                instances: [u32::MAX; 2],
            })
        };
        state.events = lines.lines().filter_map(event).collect();
        state.events_read = lines;
    }
    match state.events.pop_front() {
        Some(event) => {
            *out = event;
            0
        }
        None => {
            thread::sleep(Duration::from_millis(milliseconds.min(200).into()));
            TIMEOUT
        }
    }
}

//! This is the fake `libnvidia-ml.so.1`. It reads the files that the device plugin mounts into a
//! container, which `src/plugin/gpu/files.rs` describes.
//!
//! It is loaded into other people's images, so it links to no library. It takes a few functions
//! from whichever C library the process has. The crate's build script compiles it.
#![no_std]
#![allow(non_snake_case, clippy::missing_safety_doc, reason = "these are NVML's functions")]

use core::{
    ffi::{CStr, c_char, c_int, c_void},
    ptr,
};

unsafe extern "C" {
    fn fopen(path: *const u8, mode: *const u8) -> *mut c_void;
    fn fread(buffer: *mut u8, size: usize, count: usize, file: *mut c_void) -> usize;
    fn fclose(file: *mut c_void) -> c_int;
    safe fn abort() -> !;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}

/// These are NVML's own codes.
#[derive(Clone, Copy)]
enum Error {
    InvalidArgument = 2,
    NotSupported = 3,
    NotFound = 6,
    InsufficientSize = 7,
    GpuIsLost = 15,
}

/// A handle is a GPU's index plus one, so that it is never null.
type Handle = usize;

/// The content of one GPU's status file.
struct Gpu {
    bytes: [u8; 1024],
    length: usize,
}

impl Gpu {
    /// Reads a GPU's file, whether or not the GPU is lost.
    fn read(index: usize) -> Result<Self, Error> {
        const DIGITS_AT: usize = "/run/chipless-gpus/".len();
        let mut path = *b"/run/chipless-gpus/00/status\0";
        if index >= 100 {
            return Err(Error::InvalidArgument);
        }
        path[DIGITS_AT] += (index / 10) as u8;
        path[DIGITS_AT + 1] += (index % 10) as u8;
        let mut bytes = [0; 1024];
        // SAFETY: both strings end with a zero, and `fread` is given the buffer's true size.
        let length = unsafe {
            let file = fopen(path.as_ptr(), c"re".as_ptr().cast());
            if file.is_null() {
                return Err(Error::InvalidArgument);
            }
            let length = fread(bytes.as_mut_ptr(), 1, bytes.len(), file);
            fclose(file);
            length
        };
        Ok(Self { bytes, length })
    }

    fn all() -> impl Iterator<Item = Self> {
        (0..).map_while(|index| Self::read(index).ok())
    }

    fn of(handle: Handle) -> Result<Self, Error> {
        let gpu = Self::read(handle.wrapping_sub(1))?;
        if gpu.text("lost").is_ok() { Err(Error::GpuIsLost) } else { Ok(gpu) }
    }

    fn text(&self, field: &str) -> Result<&str, Error> {
        let text = str::from_utf8(&self.bytes[..self.length]).map_err(|_| Error::NotSupported)?;
        let value = text
            .lines()
            .find_map(|line| line.strip_prefix(field)?.strip_prefix(',')?.split(',').next());
        value.ok_or(Error::NotSupported)
    }

    /// Returns the numbers before and after a field's decimal point.
    fn decimal(&self, field: &str) -> Result<(u32, u32), Error> {
        let mut parts = self.text(field)?.split('.').map(|part| part.parse().ok());
        let whole = parts.next().flatten().ok_or(Error::NotSupported)?;
        Ok((whole, parts.next().flatten().unwrap_or(0)))
    }

    fn whole(&self, field: &str) -> Result<u32, Error> {
        Ok(self.decimal(field)?.0)
    }

    fn bytes(&self, field: &str) -> Result<u64, Error> {
        Ok(u64::from(self.whole(field)?) << 20)
    }
}

fn put<T>(place: Option<&mut T>, value: T) -> Result<(), Error> {
    *place.ok_or(Error::InvalidArgument)? = value;
    Ok(())
}

/// `buffer` must be null, or have room for `size` bytes.
unsafe fn put_text(buffer: *mut u8, size: u32, text: &str) -> Result<(), Error> {
    if buffer.is_null() {
        return Err(Error::InvalidArgument);
    }
    if text.len() >= size as usize {
        return Err(Error::InsufficientSize);
    }
    // SAFETY: the text and its zero fit, as was just checked.
    unsafe {
        ptr::copy_nonoverlapping(text.as_ptr(), buffer, text.len());
        buffer.add(text.len()).write(0);
    }
    Ok(())
}

/// Exports each function under all of its names, and turns its result into NVML's code.
macro_rules! export {
    ($([$($name:ident),+] $parameters:tt $body:block)*) => {
        $($(
            #[unsafe(no_mangle)]
            pub unsafe extern "C" fn $name $parameters -> c_int {
                let call = || -> Result<(), Error> { $body };
                call().map_or_else(|error| error as c_int, |()| 0)
            }
        )+)*
    };
}

#[unsafe(no_mangle)]
pub extern "C" fn nvmlErrorString(code: c_int) -> *const c_char {
    let texts = [
        (0, c"Success"),
        (Error::InvalidArgument as c_int, c"Invalid Argument"),
        (Error::NotSupported as c_int, c"Not Supported"),
        (Error::NotFound as c_int, c"Not Found"),
        (Error::InsufficientSize as c_int, c"Insufficient Size"),
        (Error::GpuIsLost as c_int, c"GPU is lost"),
    ];
    let text = texts.into_iter().find(|(known, _)| *known == code);
    text.map_or(c"Unknown Error", |(_, text)| text).as_ptr()
}

#[repr(C)]
pub struct MemoryV2 {
    version: u32,
    total: u64,
    reserved: u64,
    free: u64,
    used: u64,
}

export! {
    [nvmlInit, nvmlInit_v2, nvmlInitWithFlags, nvmlShutdown]() { Ok(()) }

    [nvmlSystemGetDriverVersion](buffer: *mut u8, size: u32) {
        unsafe { put_text(buffer, size, Gpu::read(0)?.text("driver_version")?) }
    }

    [nvmlSystemGetCudaDriverVersion, nvmlSystemGetCudaDriverVersion_v2]
    (version: Option<&mut u32>) {
        let (major, minor) = Gpu::read(0)?.decimal("cuda_version")?;
        put(version, major * 1000 + minor * 10)
    }

    [nvmlDeviceGetCount, nvmlDeviceGetCount_v2](count: Option<&mut u32>) {
        put(count, Gpu::all().count() as u32)
    }

    [nvmlDeviceGetHandleByIndex, nvmlDeviceGetHandleByIndex_v2]
    (index: u32, handle: Option<&mut Handle>) {
        let found = (index as usize).wrapping_add(1);
        Gpu::of(found)?;
        put(handle, found)
    }

    [nvmlDeviceGetHandleByUUID](uuid: *const c_char, handle: Option<&mut Handle>) {
        if uuid.is_null() {
            return Err(Error::InvalidArgument);
        }
        let uuid = unsafe { CStr::from_ptr(uuid) }.to_str().ok();
        let index = Gpu::all().position(|gpu| gpu.text("uuid").ok() == uuid);
        let found = index.ok_or(Error::NotFound)? + 1;
        Gpu::of(found)?;
        put(handle, found)
    }

    [nvmlDeviceGetIndex](gpu: Handle, index: Option<&mut u32>) {
        Gpu::of(gpu)?;
        put(index, gpu as u32 - 1)
    }

    [nvmlDeviceGetMinorNumber](gpu: Handle, number: Option<&mut u32>) {
        put(number, Gpu::of(gpu)?.whole("minor_number")?)
    }

    [nvmlDeviceGetName](gpu: Handle, buffer: *mut u8, size: u32) {
        unsafe { put_text(buffer, size, Gpu::of(gpu)?.text("name")?) }
    }

    [nvmlDeviceGetUUID](gpu: Handle, buffer: *mut u8, size: u32) {
        unsafe { put_text(buffer, size, Gpu::of(gpu)?.text("uuid")?) }
    }

    [nvmlDeviceGetCudaComputeCapability]
    (gpu: Handle, major: Option<&mut u32>, minor: Option<&mut u32>) {
        let capability = Gpu::of(gpu)?.decimal("compute_cap")?;
        put(major, capability.0).and(put(minor, capability.1))
    }

    [nvmlDeviceGetMemoryInfo](gpu: Handle, memory: Option<&mut [u64; 3]>) {
        let gpu = Gpu::of(gpu)?;
        let (total, used) = (gpu.bytes("memory.total")?, gpu.bytes("memory.used")?);
        put(memory, [total, gpu.bytes("memory.free")?, used])
    }

    [nvmlDeviceGetMemoryInfo_v2](gpu: Handle, memory: Option<&mut MemoryV2>) {
        let gpu = Gpu::of(gpu)?;
        let memory = memory.ok_or(Error::InvalidArgument)?;
        memory.total = gpu.bytes("memory.total")?;
        memory.reserved = gpu.bytes("memory.reserved")?;
        memory.free = gpu.bytes("memory.free")?;
        memory.used = gpu.bytes("memory.used")?;
        Ok(())
    }

    [nvmlDeviceGetUtilizationRates](gpu: Handle, rates: Option<&mut [u32; 2]>) {
        let gpu = Gpu::of(gpu)?;
        put(rates, [gpu.whole("utilization.gpu")?, gpu.whole("utilization.memory")?])
    }

    [nvmlDeviceGetTemperature](gpu: Handle, _sensor: u32, degrees: Option<&mut u32>) {
        put(degrees, Gpu::of(gpu)?.whole("temperature.gpu")?)
    }

    [nvmlDeviceGetPowerUsage](gpu: Handle, milliwatts: Option<&mut u32>) {
        put(milliwatts, Gpu::of(gpu)?.whole("power.draw")? * 1000)
    }

    [nvmlDeviceGetComputeRunningProcesses_v2, nvmlDeviceGetComputeRunningProcesses_v3,
     nvmlDeviceGetGraphicsRunningProcesses_v2, nvmlDeviceGetGraphicsRunningProcesses_v3]
    (gpu: Handle, count: Option<&mut u32>) {
        Gpu::of(gpu)?;
        put(count, 0)
    }

    // A real GPU may give this answer too, so clients expect it. A missing symbol can crash them.
    [nvmlDeviceGetFanSpeed, nvmlDeviceGetEnforcedPowerLimit, nvmlDeviceGetPowerManagementLimit,
     nvmlDeviceGetEncoderUtilization, nvmlDeviceGetDecoderUtilization, nvmlDeviceGetClockInfo,
     nvmlDeviceGetMigMode, nvmlDeviceGetPciInfo_v3, nvmlDeviceGetProcessesUtilizationInfo]
    (gpu: Handle) {
        Gpu::of(gpu).and(Err(Error::NotSupported))
    }
}

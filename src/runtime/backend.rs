//! The process's one PJRT client, started on first use, and the translation of its types and errors.

use std::path::{Path, PathBuf};

use once_cell::sync::OnceCell;
use xla_shim::{Client, ElementType, Plugin, Search, Value};

use super::host_calls;
use crate::base::{Config, DType, Error, ErrorKind, Result, config};

/// Each device costs XLA a thread.
const MAX_CPU_DEVICES: usize = 1024;

/// How many devices the CPU plugin offers unless it is told.
const DEFAULT_CPU_DEVICES: usize = 4;

/// The client. A failure to start it is not remembered, so a later call tries again.
#[inline]
pub(super) fn client() -> Result<&'static Client> {
    static CLIENT: OnceCell<&Client> = OnceCell::new();
    CLIENT.get_or_try_init(|| start(config()?)).copied()
}

/// False if none is published for this system and the user has supplied none, or has asked for none.
pub(crate) fn has_plugin() -> Result<bool> {
    Ok(match &config()?.plugin {
        Some(path) => path.as_os_str() != "none",
        None => xla_shim::IS_PUBLISHED || Search::default().chosen().is_some(),
    })
}

/// Whether the plugin's devices are CPUs.
pub(crate) fn is_cpu() -> Result<bool> {
    Ok(client()?.is_cpu())
}

/// Whether programs on host tensors run on the host itself, sharing memory and work with the native kernels.
pub(crate) fn host_is_device() -> Result<bool> {
    Ok(!has_plugin()? || (is_cpu()? && default_device().is_none()))
}

/// The device that the user chose for programs on host tensors.
pub(super) fn default_device() -> Option<usize> {
    config().ok()?.default_device
}

/// The kind of hardware of each device.
pub(crate) fn device_kinds() -> Result<impl ExactSizeIterator<Item = &'static str>> {
    Ok(client()?.devices().iter().map(xla_shim::Device::kind))
}

/// The plugin's build, the CPU's features and the devices.
pub(crate) fn identity() -> Result<&'static str> {
    Ok(client()?.identity())
}

fn start(config: &Config) -> Result<&'static Client> {
    if let Some(count) = config.cpu_devices.filter(|count| !(1..=MAX_CPU_DEVICES).contains(count)) {
        let message = format!("TRACEWRIGHT_CPU_DEVICES is {count}, but must be from 1 to {MAX_CPU_DEVICES}");
        return Err(Error::new(ErrorKind::Config, message));
    }
    if !has_plugin()? {
        let error = Error::new(ErrorKind::Plugin, "devices and XLA's own reports need a plugin, and there is none");
        return Err(error.help("give a plugin's path in TRACEWRIGHT_PLUGIN"));
    }
    let mut search = Search::default();
    search.path = config.plugin.clone();
    search.offline = config.offline;
    if let Some(path) = installed_cuda_plugin(config).filter(|_| search.chosen().is_none()) {
        let help = "name the CUDA plugin to use in TRACEWRIGHT_PLUGIN, or set TRACEWRIGHT_CUDA=0 to use the CPU";
        return connect(&path, config).map_err(|error| error.help(help));
    }
    let path = search.find_or_install().map_err(|error| {
        let remedy = match error.kind() {
            xla_shim::ErrorKind::NotInstalled => "unset TRACEWRIGHT_OFFLINE to have it installed, or give",
            _ => "give",
        };
        Error::new(ErrorKind::Plugin, error)
            .help(format_args!("{remedy} a plugin's path in TRACEWRIGHT_PLUGIN. TRACEWRIGHT_PLUGIN=none or TRACEWRIGHT_EAGER=1 runs without one"))
    })?;
    connect(&path, config).map_err(|error| match config.plugin {
        Some(_) => error.help("set TRACEWRIGHT_PLUGIN to the shared library of a PJRT plugin, or unset it"),
        None => error,
    })
}

/// Looked for only where there is an NVIDIA driver (the second file is its form under WSL), and no wish for the CPU.
fn installed_cuda_plugin(config: &Config) -> Option<PathBuf> {
    let has_driver = || ["/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1"].iter().any(|file| Path::new(file).exists());
    let wanted = config.cuda && config.cpu_devices.is_none() && has_driver();
    wanted.then(|| xla_shim::find_cuda_plugin(&xla_shim::python_prefixes()))?
}

fn connect(path: &Path, config: &Config) -> Result<&'static Client> {
    let plugin = Plugin::load(path).map_err(failure(ErrorKind::Plugin))?;
    let client = bounded_client(plugin, config).map_err(|error| {
        Error::new(ErrorKind::Plugin, error).context(format_args!("cannot start the PJRT plugin {}", path.display()))
    })?;
    if let Some(index) = config.default_device.filter(|&index| index >= client.devices().len()) {
        let message = format!("TRACEWRIGHT_DEVICE is {index}, but the plugin has {} devices", client.devices().len());
        return Err(Error::new(ErrorKind::Config, message));
    }
    if client.is_cpu() {
        host_calls::register(plugin).map_err(failure(ErrorKind::Plugin))?;
    }
    Ok(client)
}

/// A client whose pools have no more threads than the settings allow, unless they ask for more devices than that.
fn bounded_client(plugin: &'static Plugin, config: &Config) -> xla_shim::Result<&'static Client> {
    let options = client_options(config);
    let Some(threads) = config.threads else { return plugin.client(&options) };
    plugin.limit_threads(threads);
    if config.cpu_devices.is_some() || threads >= DEFAULT_CPU_DEVICES {
        return plugin.client(&options);
    }
    // The pools have at least a thread for each device. Only a plugin for other hardware refuses this option.
    let mut with_fewer_devices = client_options(config);
    with_fewer_devices.push(("cpu_device_count", Value::Int(threads as i64)));
    plugin.client(&with_fewer_devices).or_else(|_| plugin.client(&options))
}

/// Only what the user has set, since a plugin refuses options that it does not know.
fn client_options(config: &Config) -> Vec<(&'static str, Value)> {
    let options = [
        ("cpu_device_count", config.cpu_devices.map(|count| Value::Int(count as i64))),
        ("memory_fraction", config.gpu_memory_fraction.map(Value::Float)),
        ("preallocate", config.gpu_preallocate.map(Value::Bool)),
        ("allocator", config.gpu_allocator.clone().map(Value::Text)),
    ];
    options.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

/// Makes a shim error into one of `kind`, unless it has a more telling cause.
pub(super) fn failure(kind: ErrorKind) -> impl Fn(xla_shim::Error) -> Error {
    move |error| match error.kind() {
        xla_shim::ErrorKind::OutOfMemory => Error::new(ErrorKind::OutOfMemory, error).context("out of memory"),
        xla_shim::ErrorKind::InvalidArgument => Error::new(ErrorKind::Misuse, error),
        _ => Error::new(kind, error),
    }
}

macro_rules! same_names {
    ($($name:ident)*) => {
        #[inline]
        pub(super) fn element_of(dtype: DType) -> ElementType {
            match dtype {
                $(DType::$name => ElementType::$name,)*
            }
        }

        pub(super) fn dtype_of(element: ElementType) -> Option<DType> {
            match element {
                $(ElementType::$name => Some(DType::$name),)*
                _ => None,
            }
        }
    };
}
same_names!(Bool I8 I16 I32 I64 U8 U16 U32 U64 F16 BF16 F32 F64 C64 C128);

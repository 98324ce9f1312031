//! Tests are built without optimisation, where traced code would leave to XLA whatever needs our kernels.

#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn turn_on() {
        if std::env::var_os("TRACEWRIGHT_KERNELS").is_none() {
            // SAFETY: the process has no other thread yet.
            unsafe { std::env::set_var("TRACEWRIGHT_KERNELS", "1") };
        }
    }
    turn_on
};

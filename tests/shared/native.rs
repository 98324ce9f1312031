//! Tests are built without optimisation, where traced code would leave everything to XLA and never reach our kernels.

#[cfg(target_os = "linux")]
#[used]
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = {
    extern "C" fn turn_on() {
        if std::env::var_os("TRACEWRIGHT_NATIVE").is_none() {
            // SAFETY: the process has no other thread yet.
            unsafe { std::env::set_var("TRACEWRIGHT_NATIVE", "1") };
        }
    }
    turn_on
};

//! Lazy mode, and leaving it.

use crate::base::{Result, catch};
use crate::tensor::{Mode, isolated, pending};

/// Runs `f` with this thread's ops recorded instead of run. Shapes are known at once. Reading a tensor, or a
/// [`barrier`], compiles and runs what is needed; the tensors that `f` returns may still be pending.
///
/// ```
/// use tracewright::prelude::*;
///
/// let w = lazy(|| Tensor::from(2f32) * 3.0 + 10.0);
/// assert!(w.is_pending());
/// assert_eq!(w.item::<f32>()?, 16.0);
/// # Ok::<(), tracewright::Error>(())
/// ```
pub fn lazy<R>(f: impl FnOnce() -> R) -> R {
    Mode { lazy: true, ..Mode::current() }.scope(f)
}

/// Computes, in one program, every pending tensor that this thread made and that is still held. Call it once a step, so
/// that each step is the same program.
pub fn barrier() -> Result<()> {
    catch(pending::compute_live)?
}

/// Runs `f` with its ops computed at once, even within a trace, a transform or [`lazy`]. So a traced function can work out sizes
/// and tables from constants, and read them without being split. `f` cannot use a tensor that is being traced.
///
/// ```
/// use tracewright::prelude::*;
///
/// #[trace(whole)]
/// fn leading(x: &Tensor) -> tracewright::Result<Tensor> {
///     let count = tracewright::eagerly(|| Tensor::from([1i64, 1]).sum(..).item::<i64>())?;
///     Ok(x.i(..count))
/// }
/// assert_eq!(leading(&Tensor::from([5, 6, 7]))?.shape(), [2]);
/// # Ok::<(), tracewright::Error>(())
/// ```
#[doc(alias = "ensure_compile_time_eval")]
pub fn eagerly<R>(f: impl FnOnce() -> R) -> R {
    isolated(f)
}

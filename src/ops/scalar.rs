//! What an elementwise op does to one element, in eager kernels and in compiled loops.

use crate::base::DType;
use crate::kernels::Kernel;
use crate::loops::Lane;

#[derive(Clone, Copy)]
pub(super) struct ScalarRule {
    /// For operands of a dtype, if the op takes that.
    pub kernel: fn(DType) -> Option<Kernel>,
    /// The same bits as instructions, which may ask that kernel.
    pub body: for<'b> fn(&[Lane<'b>], Kernel) -> Lane<'b>,
}

/// A `ScalarRule`, from one of:
///
/// - a function of `math`, for floats: `exp(x)`;
/// - one of `math::quick` and `math::exact`, with its `loops::domain`: `quick sin(x) if finite`;
/// - one of `math::exact` alone, which compiled loops call: `exact cbrt(x)`;
/// - a `kernel!` and a body on `Lane`s: `kernel!(..), |a, b| a.add(b)`, or `|a, b; kernel| ..`.
macro_rules! scalar {
    (quick $function:ident($($x:ident),+) if $domain:ident) => {
        ScalarRule {
            kernel: $crate::kernels::retried!($function($($x),+)),
            body: |args, kernel| {
                let &[$($x),+] = args else { unreachable!("the shape rule counted the operands") };
                let quick = $crate::loops::real!(quick::$function($($x),+))(args);
                quick.retried(kernel, args, $crate::loops::domain::$domain($($x),+))
            },
        }
    };
    (exact $function:ident($($x:ident),+)) => {
        ScalarRule {
            kernel: kernel!(|$($x),+| float: math::exact::$function($($x),+)),
            body: |args, kernel| $crate::loops::Lane::call(kernel, args, args[0].dtype, None),
        }
    };
    ($function:ident($($x:ident),+)) => {
        ScalarRule {
            kernel: kernel!(|$($x),+| float: math::$function($($x),+)),
            body: |args, _| $crate::loops::real!($function($($x),+))(args),
        }
    };
    ($kernel:expr, |$($x:ident),+ $(; $asked:ident)?| $body:expr) => {
        ScalarRule {
            kernel: $kernel,
            body: |args, _kernel| {
                let &[$($x),+] = args else { unreachable!("the shape rule counted the operands") };
                $(let $asked = _kernel;)?
                $body
            },
        }
    };
}
pub(super) use scalar;

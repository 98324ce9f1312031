//! Evaluating an op that has no kernel of its own through the ops that it is written with.

use std::cell::RefCell;

use smallvec::SmallVec;

use super::*;
use crate::base::{Array, Location, OrRaise, Result, TensorType, catch};
use crate::kernels::{self, parallel};

/// So many elements of each step of a formula stay in the cache together.
const BLOCK: usize = 2048;

/// The one result that `rule` makes of `args`. All its steps are kept until it ends.
pub(super) fn computed(args: &[&Array], rule: impl for<'e> FnOnce(&[Val<'e>]) -> Val<'e>) -> Array {
    let host = Host(RefCell::new(args.iter().copied().cloned().collect()));
    let result = rule(&(0..args.len()).map(|index| Val::new(&host, Id(index as u32))).collect::<Vals>()).id;
    host.0.into_inner().swap_remove(result.index())
}

/// The `eval` of an op on complex numbers.
pub(super) fn eval_on_parts(op: &dyn Primitive, args: &[&Array], out: &mut Results) -> Result<()> {
    let of = |args: &[&Array]| computed(args, |args| on_parts(op, args).expect("the op has a rule for parts")[0]);
    let len = args[0].len();
    if op.class() != Class::Elementwise || len <= BLOCK {
        return out.view(catch(|| of(args))?);
    }
    out.write(|out| {
        let flattened = |x: &&Array| x.reshape(&[len]).or_else(|| kernels::contiguous(x).reshape(&[len]));
        let flat: SmallVec<[Array; 2]> = args.iter().map(|x| flattened(x).expect("it is contiguous")).collect();
        let size = out.dtype().size();
        // A formula has several steps for each element.
        parallel::for_each_rows(out.bytes_mut(), size, 8, |first, bytes| {
            for (start, bytes) in (first..).step_by(BLOCK).zip(bytes.chunks_mut(BLOCK * size)) {
                let blocks: SmallVec<[Array; 2]> =
                    flat.iter().map(|x| x.narrow(0, start, bytes.len() / size)).collect();
                bytes.copy_from_slice(of(&blocks.iter().collect::<SmallVec<[_; 2]>>()).bytes());
            }
        });
    })
}

struct Host(RefCell<Vec<Array>>);

impl Emit for Host {
    fn emit(&self, op: &dyn Primitive, args: &[Id]) -> Ids {
        let mut values = self.0.borrow_mut();
        let types: SmallVec<[TensorType; 3]> = args.iter().map(|arg| values[arg.index()].ty()).collect();
        let types = op.infer(&types.iter().collect::<SmallVec<[_; 3]>>()).expect("rules give well-typed operands");
        let mut out = Results::new(&types);
        op.eval(&args.iter().map(|arg| &values[arg.index()]).collect::<SmallVec<[_; 3]>>(), &mut out).or_raise();
        let first = values.len() as u32;
        values.extend(out.finish());
        (first..values.len() as u32).map(Id).collect()
    }

    fn ty(&self, value: Id) -> TensorType {
        self.0.borrow()[value.index()].ty()
    }

    fn location(&self) -> Location {
        std::panic::Location::caller()
    }
}

//! Writing primitives as StableHLO.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::{Broadcast, Complex, Constant, Emit, Id, Ids, Part, Primitive, Val, Vals, on_parts};
use crate::base::{DType, Location, OrRaise, Placement, Precision, Scalar, TensorType, config};
use crate::hlo::{Region, Writer};

/// Who will compile a module.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Compiler {
    /// The CPU plugin, with the passes that `compile::options` leaves on.
    XlaCpu,
    /// Another plugin. It has CHLO, XLA's custom calls, and XLA's answers where StableHLO leaves them open.
    Xla,
    /// Whoever reads an export, who can be counted on for StableHLO's specification and no more.
    Any,
}

/// The target of `lower` rules. Primitives applied to its values are lowered in turn.
pub(crate) struct Lowering {
    writer: RefCell<Writer>,
    at: Cell<Location>,
    site: Placement,
    pub compiler: Compiler,
    /// The values that depend on no parameter.
    constants: RefCell<FxHashSet<u32>>,
    /// The values that are one known number throughout.
    literals: RefCell<FxHashMap<Id, Scalar>>,
    /// The parts of the complex values that were made from theirs.
    parts: RefCell<FxHashMap<Id, [Id; 2]>>,
}

impl Lowering {
    #[track_caller]
    pub fn new(site: Placement, compiler: Compiler) -> Self {
        let at = Cell::new(std::panic::Location::caller());
        Self {
            writer: RefCell::default(),
            at,
            site,
            compiler,
            constants: RefCell::default(),
            literals: RefCell::default(),
            parts: RefCell::default(),
        }
    }

    /// The device or mesh that the program runs on.
    pub fn site(&self) -> &Placement {
        &self.site
    }

    /// What to add to the attributes of a matrix product or a convolution.
    pub fn precision(&self) -> &'static str {
        match config().or_raise().precision {
            Precision::Default => "",
            Precision::High => ", precision_config = [#stablehlo<precision HIGH>, #stablehlo<precision HIGH>]",
            Precision::Highest => ", precision_config = [#stablehlo<precision HIGHEST>, #stablehlo<precision HIGHEST>]",
        }
    }

    /// Sets the source location of the ops that follow.
    pub fn locate(&self, at: Location) {
        self.at.set(at);
    }

    pub fn parameters(&self, types: &[TensorType]) -> Vals<'_> {
        self.wrap(self.writer.borrow_mut().values(types))
    }

    /// Writes `op`, whose results have these `types`.
    pub fn lower<'e>(&'e self, op: &dyn Primitive, args: &[Val<'e>], types: &[TensorType]) -> Vals<'e> {
        // XLA would compute both parts to take one, and a chain of such ops would take it for ever to compile.
        if let Some(&part) = op.downcast::<Part>()
            && let Some(parts) = self.parts.borrow().get(&args[0].id)
        {
            return super::one(Val::new(self, parts[usize::from(part == Part::Imaginary)]));
        }
        let results = on_parts(op, args).unwrap_or_else(|| op.lower(self, args, types));
        if op.downcast::<Complex>().is_some() {
            self.parts.borrow_mut().insert(results[0].id, [args[0].id, args[1].id]);
        }
        let literal = match op.downcast() {
            Some(Constant(array)) if array.len() == 1 => Some(array.get(0)),
            _ => op.downcast::<Broadcast>().and_then(|_| self.literal(args[0])),
        };
        self.literals.borrow_mut().extend(literal.map(|literal| (results[0].id, literal)));
        results
    }

    /// The number that `value` is full of, if that is plain from how it was made.
    pub fn literal(&self, value: Val) -> Option<Scalar> {
        self.literals.borrow().get(&value.id).copied()
    }

    /// Appends the op `name`, such as `stablehlo.add`.
    pub fn op(&self, name: &str, args: &[Val], attributes: &str, results: &[TensorType]) -> Vals<'_> {
        self.op_with_regions(name, args, attributes, &[], results)
    }

    pub fn op_with_regions(
        &self,
        name: &str,
        args: &[Val],
        attributes: &str,
        regions: &[Region],
        results: &[TensorType],
    ) -> Vals<'_> {
        let results = self.writer.borrow_mut().op(name, &numbers(args), attributes, regions, results, self.at.get());
        if args.iter().all(|&arg| self.may_fold(arg)) {
            self.constants.borrow_mut().extend(results.clone());
        }
        self.wrap(results)
    }

    /// A custom call that XLA expands into plain ops on every backend. It is not for `Compiler::Any`.
    #[cfg(feature = "linalg")]
    pub fn expanded_call(&self, target: &str, args: &[Val], results: &[TensorType]) -> Vals<'_> {
        self.op("stablehlo.custom_call", args, &format!("call_target_name = \"{target}\""), results)
    }

    /// Whether the plugin may compute `value` while it compiles, with arithmetic of its own.
    pub fn may_fold(&self, value: Val) -> bool {
        self.constants.borrow().contains(&value.id.0)
    }

    /// A region whose body may also use the values around it.
    pub fn region<'e>(&'e self, parameters: &[TensorType], body: impl FnOnce(&[Val<'e>]) -> Vals<'e>) -> Region {
        let (outer, parameters) = self.writer.borrow_mut().open_region(parameters);
        let at = self.at.get();
        let results = numbers(&body(&self.wrap(parameters)));
        self.locate(at);
        self.writer.borrow_mut().close_region(outer, &results, at)
    }

    /// A region that combines two scalars.
    pub fn combiner<'e>(&'e self, dtype: DType, combine: impl FnOnce(Val<'e>, Val<'e>) -> Val<'e>) -> Region {
        let scalar = TensorType::new(dtype, &[]);
        self.region(&[scalar.clone(), scalar], |pair| super::one(combine(pair[0], pair[1])))
    }

    pub fn while_loop<'e>(
        &'e self,
        init: &[Val<'e>],
        condition: impl FnOnce(&[Val<'e>]) -> Val<'e>,
        body: impl FnOnce(&[Val<'e>]) -> Vals<'e>,
    ) -> Vals<'e> {
        let types: Vec<TensorType> = init.iter().map(|value| value.ty()).collect();
        let regions = [self.region(&types, |carry| super::one(condition(carry))), self.region(&types, body)];
        self.op_with_regions("stablehlo.while", init, "", &regions, &types)
    }

    /// Runs `body` on the step's number, an `i64` scalar, and the carry, `count` times.
    pub fn repeat<'e>(
        &'e self,
        count: usize,
        init: &[Val<'e>],
        body: impl FnOnce(Val<'e>, &[Val<'e>]) -> Vals<'e>,
    ) -> Vals<'e> {
        let first = Val::scalar(self, Scalar::Int(0), DType::I64);
        let step = |state: &[Val<'e>]| [state[0] + 1.0].into_iter().chain(body(state[0], &state[1..])).collect();
        self.while_loop(&[&[first], init].concat(), |state| state[0].lt(count as f64), step)[1..].into()
    }

    pub fn into_writer(self) -> Writer {
        self.writer.into_inner()
    }

    fn wrap(&self, values: Range<u32>) -> Vals<'_> {
        values.map(|value| Val::new(self, Id(value))).collect()
    }
}

impl Emit for Lowering {
    fn emit(&self, op: &dyn Primitive, args: &[Id]) -> Ids {
        let types: SmallVec<[TensorType; 3]> = args.iter().map(|&arg| self.ty(arg)).collect();
        let results = op.infer(&types.iter().collect::<SmallVec<[_; 3]>>()).expect("rules give well-typed operands");
        let args: Vals = args.iter().map(|&arg| Val::new(self, arg)).collect();
        self.lower(op, &args, &results).iter().map(|result| result.id).collect()
    }

    fn location(&self) -> Location {
        self.at.get()
    }

    fn ty(&self, value: Id) -> TensorType {
        self.writer.borrow().ty(value.0).clone()
    }
}

fn numbers(values: &[Val]) -> SmallVec<[u32; 4]> {
    values.iter().map(|value| value.id.0).collect()
}

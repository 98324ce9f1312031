//! Writing out one element of a value as instructions, back to the buffers that it is computed from.

use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::stored::{Stored, structure};
use crate::base::{DType, Scalar, shape};
use crate::cpu::buffers::Operand;
use crate::ir::{Node, Op};
use crate::kernels::Reduction;
use crate::loops::{Access, Affine, Builder, Kind, Lane, Ranges, Shift};
use crate::ops::{Binary, Id, Structure, View};

type Coordinates = SmallVec<[Affine; 4]>;

/// Which element. A reshape makes it flat, and it is split into coordinates again only where those are needed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Place {
    Flat(Affine),
    Coordinates(Coordinates),
}

/// What has to change before the element can be written out.
pub(super) enum Obstacle {
    /// This axis of the nest must become two, of which the second has this size.
    Split {
        axis: usize,
        inner: usize,
    },
    Store(Id),
}

type Written<'b> = Result<Lane<'b>, Obstacle>;

pub(super) struct Elements<'s, 'g, 'b> {
    stored: &'s mut Stored<'g>,
    to: &'b Builder,
    /// The value that is being stored, and so is computed rather than loaded.
    root: Id,
    sizes: &'s [usize],
    may_split: bool,
    /// Narrower than the axes inside one side of a case.
    ranges: Ranges,
    made: FxHashMap<(Id, Place, Ranges), Lane<'b>>,
    /// The joins and borders that made cases, but for the root.
    pub guarded: Vec<Id>,
}

impl<'s, 'g, 'b> Elements<'s, 'g, 'b> {
    pub fn new(stored: &'s mut Stored<'g>, to: &'b Builder, root: Id, sizes: &'s [usize], may_split: bool) -> Self {
        let ranges = sizes.iter().map(|&size| 0..size as i64).collect();
        Self { stored, to, root, sizes, may_split, ranges, made: FxHashMap::default(), guarded: Vec::new() }
    }

    pub fn element(&mut self, value: Id, place: &Place) -> Written<'b> {
        let value = self.stored.past_fences(value);
        if value != self.root && self.stored.is_stored(value) {
            return Ok(self.load(value, place));
        }
        let key = (self.stored.uses[value.index()] > 1).then(|| (value, place.clone(), self.ranges.clone()));
        if let Some(&lane) = key.as_ref().and_then(|key| self.made.get(key)) {
            return Ok(lane);
        }
        let lane = self.compute(self.stored.graph.producer(value).expect("inputs are stored"), place)?;
        self.made.extend(key.map(|key| (key, lane)));
        Ok(lane)
    }

    fn flat(&self, value: Id, place: &Place) -> Affine {
        match place {
            Place::Flat(at) => at.clone(),
            Place::Coordinates(coordinates) => Affine::flatten(coordinates, &self.stored.graph.ty(value).shape),
        }
    }

    fn load(&mut self, value: Id, place: &Place) -> Lane<'b> {
        let at = self.flat(value, place);
        if let Some((array, position)) = self.stored.known(value).zip(at.as_constant()) {
            let coordinates = shape::row_major(array.shape()).into_iter().zip(array.shape());
            let entry =
                coordinates.fold(array.clone(), |rest, (stride, size)| rest.entry(position as usize / stride % size));
            return Lane::first_of(self.to, &entry);
        }
        let dtype = self.stored.graph.ty(value).dtype;
        Lane::load(self.to, Access { buffer: self.stored.buffer(value), dtype, at }, None)
    }

    fn coordinates(&self, value: Id, place: &Place) -> Result<Coordinates, Obstacle> {
        let mut rest = match place {
            Place::Coordinates(coordinates) => return Ok(coordinates.clone()),
            Place::Flat(at) => at.clone(),
        };
        let mut coordinates = Coordinates::new();
        for &size in self.stored.graph.ty(value).shape.iter().rev() {
            let size = size as i64;
            let Some((quotient, remainder)) = rest.divided(size, &self.ranges) else {
                let split = |(axis, stride): (usize, i64)| {
                    let inner = (size / stride.abs()) as usize;
                    let divides = size % stride == 0 && inner > 1 && self.sizes[axis].is_multiple_of(inner);
                    (self.may_split && divides && inner < self.sizes[axis]).then_some(Obstacle::Split { axis, inner })
                };
                return Err(rest.terms().find_map(split).unwrap_or(Obstacle::Store(value)));
            };
            coordinates.push(remainder);
            rest = quotient;
        }
        coordinates.reverse();
        Ok(coordinates)
    }

    fn at(&mut self, value: Id, coordinates: Coordinates) -> Written<'b> {
        self.element(value, &Place::Coordinates(coordinates))
    }

    fn compute(&mut self, node: &Node, place: &Place) -> Written<'b> {
        let graph = self.stored.graph;
        let value = node.result();
        let structure = structure(graph, node);
        let mut own = match structure {
            Structure::Map => return self.map(node, place),
            Structure::View(View::Reshaped) => {
                return self.element(node.args[0], &Place::Flat(self.flat(value, place)));
            }
            // It does not matter where a single element is read.
            Structure::View(_) if graph.ty(node.args[0]).len() == 1 => {
                return self.element(node.args[0], &Place::Flat(Affine::default()));
            }
            _ => self.coordinates(value, place)?,
        };
        let from = node.args.first().map_or(&[][..], |&arg| &graph.ty(arg).shape);
        let coordinates = match structure {
            Structure::Positions(axis) => {
                return Ok(self.position(&own[axis], graph.ty(value).shape[axis]).cast(graph.ty(value).dtype));
            }
            Structure::Joined(axis) => return self.among(value, &node.args, axis, own),
            Structure::Bordered(starts) => return self.bordered(node, starts, own, 0),
            Structure::Lookup(batch) => return self.looked_up(node, batch, own),
            Structure::Window(axis) => return self.window(node, axis, own),
            Structure::Fold(fold, axes) => return self.short_fold(node, fold, axes, own),
            Structure::View(View::Repeated(axes)) => axes
                .iter()
                .zip(from)
                .map(|(&axis, &size)| if size == 1 { Affine::default() } else { own[axis].clone() })
                .collect(),
            Structure::View(View::Permuted(order)) => {
                shape::invert(order).iter().map(|&axis| own[axis].clone()).collect()
            }
            Structure::View(View::Stepped { starts, steps }) => {
                // A step past the end of its axis is never taken.
                let stepped =
                    |axis: usize| (&own[axis] * steps[axis].min(from[axis]) as i64).moved(starts[axis] as i64);
                (0..own.len()).map(stepped).collect()
            }
            Structure::Reversed(axes) => {
                axes.iter().for_each(|&axis| own[axis] = (&own[axis] * -1).moved(from[axis] as i64 - 1));
                own
            }
            _ => unreachable!("the result of {} is stored", node.op.name()),
        };
        self.at(node.args[0], coordinates)
    }

    fn map(&mut self, node: &Node, place: &Place) -> Written<'b> {
        let Op::Primitive(op) = &node.op else { unreachable!("a map is a primitive") };
        if let Some(sum @ (Binary::Add | Binary::Sub)) = op.downcast()
            && let Some(position) = (0..2).rfind(|&position| self.is_lone_product(node.args[position]))
        {
            let factors = &self.stored.graph.producer(node.args[position]).expect("it is a product").args;
            let mut terms = [self.element(factors[0], place)?, self.element(node.args[1 - position], place)?];
            if *sum == Binary::Sub {
                terms[1 - position] = terms[1 - position].neg();
            }
            return Ok(terms[0].mul_add(self.element(factors[1], place)?, terms[1]));
        }
        let args: SmallVec<[Lane; 3]> =
            node.args.iter().map(|&arg| self.element(arg, place)).collect::<Result<_, _>>()?;
        Ok(op.body(&args))
    }

    /// Whether `value` is a product that can be rounded together with the sum that reads it. With a second reader it
    /// would have two values, and `y - max(y)` could miss 0.
    fn is_lone_product(&self, value: Id) -> bool {
        let is_product = self.stored.graph.producer(value).is_some_and(|node| node.op.downcast() == Some(&Binary::Mul));
        let is_wide = matches!(self.stored.graph.ty(value).dtype, DType::F32 | DType::F64);
        is_product && is_wide && self.stored.uses[value.index()] == 1 && !self.stored.is_stored(value)
    }

    /// A coordinate on an axis of `size`, as an integer.
    fn position(&self, coordinate: &Affine, size: usize) -> Lane<'b> {
        let dtype = if i32::try_from(size).is_ok() { DType::I32 } else { DType::I64 };
        Lane { to: self.to, value: self.to.index(coordinate.clone(), Kind::stored(dtype)), dtype }
    }

    /// `below` where `at < bound` and `above` elsewhere, each written out for just its own side. `of` makes the case.
    fn case(
        &mut self,
        of: Id,
        at: &Affine,
        bound: i64,
        below: &mut dyn FnMut(&mut Self) -> Written<'b>,
        above: &mut dyn FnMut(&mut Self) -> Written<'b>,
    ) -> Written<'b> {
        match at.bounds(&self.ranges) {
            (_, greatest) if greatest < bound => return below(self),
            (least, _) if least >= bound => return above(self),
            _ => self.guarded.extend((of != self.root).then_some(of)),
        }
        let (axis, cut, holds_before) = at.crossing(bound).ok_or(Obstacle::Store(of))?;
        let Range { start, end } = self.ranges[axis].clone();
        let [low, high] = if holds_before { [start..cut, cut..end] } else { [cut..end, start..cut] };
        self.ranges[axis] = low;
        let below = below(self)?;
        self.ranges[axis] = high;
        let above = above(self)?;
        self.ranges[axis] = start..end;
        Ok(Lane { value: self.to.case(at, bound, below.value, above.value), ..below })
    }

    fn among(&mut self, join: Id, parts: &[Id], axis: usize, own: Coordinates) -> Written<'b> {
        let [first, rest @ ..] = parts else { unreachable!("a join has an operand") };
        if rest.is_empty() {
            return self.at(*first, own);
        }
        let size = self.stored.graph.ty(*first).shape[axis] as i64;
        let mut later = own.clone();
        later[axis] = own[axis].moved(-size);
        self.case(join, &own[axis], size, &mut |this| this.at(*first, own.clone()), &mut |this| {
            this.among(join, rest, axis, later.clone())
        })
    }

    /// The axes before `axis` are known to be inside the border, and `own` counts those from its edge.
    fn bordered(&mut self, node: &Node, starts: &[usize], mut own: Coordinates, axis: usize) -> Written<'b> {
        let Some(&start) = starts.get(axis) else { return self.at(node.args[0], own) };
        let size = self.stored.graph.ty(node.args[0]).shape[axis] as i64;
        own[axis] = own[axis].moved(-(start as i64));
        let fill = |this: &mut Self| this.at(node.args[1], Coordinates::new());
        let mut inside = |this: &mut Self| this.bordered(node, starts, own.clone(), axis + 1);
        let mut from_start = |this: &mut Self| this.case(node.result(), &own[axis], size, &mut inside, &mut { fill });
        self.case(node.result(), &own[axis], 0, &mut { fill }, &mut from_start)
    }

    fn looked_up(&mut self, node: &Node, batch: usize, own: Coordinates) -> Written<'b> {
        let indices = self.stored.graph.ty(node.args[1]);
        let (&count, outer) = indices.shape.split_last().expect("the coordinates are the last axis");
        let table = self.stored.strided(node.args[0]);
        let mut moves = Vec::new();
        for coordinate in 0..count {
            let place = own[..outer.len()].iter().cloned().chain([Affine::constant(coordinate as i64)]).collect();
            moves.push((self.at(node.args[1], place)?, batch + coordinate, 1));
        }
        let indexed = std::iter::repeat_n(Affine::default(), count);
        let fixed: Coordinates =
            own[..batch].iter().cloned().chain(indexed).chain(own[outer.len()..].iter().cloned()).collect();
        Ok(self.load_moved(&table, &fixed, &moves))
    }

    fn window(&mut self, node: &Node, axis: usize, own: Coordinates) -> Written<'b> {
        let start = self.at(node.args[1], Coordinates::new())?;
        let whole = self.stored.strided(node.args[0]);
        Ok(self.load_moved(&whole, &own, &[(start, axis, self.stored.graph.ty(node.result()).shape[axis])]))
    }

    /// Each move is an index, its axis, and the length of the run that it starts. A negative index counts from the end,
    /// and then the run is moved to fit.
    fn load_moved(
        &self,
        Operand { buffer, layout }: &Operand,
        fixed: &[Affine],
        moves: &[(Lane<'b>, usize, usize)],
    ) -> Lane<'b> {
        let strides = layout.strides();
        let last = |&(_, axis, len): &(Lane, usize, usize)| layout.shape()[axis] - len;
        let most: usize = moves.iter().map(|moved| last(moved) * strides[moved.1]).sum();
        let is_short = i32::try_from(most.max(layout.len())).is_ok();
        let dtype = if is_short { DType::I32 } else { DType::I64 };
        let distance = |moved @ &(index, axis, _): &(Lane<'b>, usize, usize)| {
            let index = index.cast(match index.dtype {
                DType::U32 | DType::U64 => DType::U64,
                narrow if is_short && narrow.size() < 8 => DType::I32,
                _ => DType::I64,
            });
            let size = index.like(layout.shape()[axis] as i128);
            let from_start = if index.dtype == DType::U64 {
                index
            } else {
                index.lt(index.like(0)).select(index.add(size), index).max(index.like(0))
            };
            let position = from_start.min(index.like(last(moved) as i128)).cast(dtype);
            position.mul(position.like(strides[axis] as i128))
        };
        let by = moves.iter().map(distance).reduce(Lane::add).expect("there is an index").value;
        let terms = fixed.iter().zip(strides).map(|(coordinate, &stride)| coordinate * stride as i64);
        let at = terms.fold(Affine::constant(layout.offset() as i64), |sum, term| &sum + &term);
        Lane::load(
            self.to,
            Access { buffer: *buffer, dtype: layout.dtype(), at },
            Some(Shift { by, most: most as i64 }),
        )
    }

    fn short_fold(&mut self, node: &Node, fold: Reduction, axes: &[usize], own: Coordinates) -> Written<'b> {
        let graph = self.stored.graph;
        let operand = node.args[0];
        let from = graph.ty(operand);
        let sizes = shape::pick(&from.shape, axes);
        let mut coordinates = Coordinates::from_elem(Affine::default(), from.rank());
        shape::others(from.rank(), axes)
            .into_iter()
            .zip(own)
            .for_each(|(axis, coordinate)| coordinates[axis] = coordinate);
        let factors = graph.producer(operand).filter(|_| fold == Reduction::Sum && self.is_lone_product(operand));
        // A sum starts from +0, and any other fold from its first term.
        let mut total = (fold == Reduction::Sum).then(|| Lane::constant(self.to, Scalar::Int(0), from.dtype));
        for term in 0..sizes.iter().product() {
            for ((&axis, size), stride) in axes.iter().zip(&sizes).zip(shape::row_major(&sizes)) {
                coordinates[axis] = Affine::constant((term / stride % size) as i64);
            }
            let mut of = |value: Id| self.at(value, coordinates.clone());
            total = Some(match (total, factors) {
                (Some(total), Some(product)) => of(product.args[0])?.mul_add(of(product.args[1])?, total),
                (Some(total), None) => total.combine(fold, of(operand)?),
                (None, _) => of(operand)?,
            });
        }
        Ok(total.expect("there is a term"))
    }
}

//! Arguments made of other arguments: `#[trace]` names each one, and nests them in pairs that end with `()`.

use super::argument::{Access, Argument, Parts};
use crate::tensor::group::{Part, Path, Segment, Visit};

/// An argument with the name that messages call it by.
pub struct Named<A>(pub &'static str, pub A);

impl Parts for () {
    fn visit<'a>(&'a self, _: &Path<'_>, _: &mut Visit<'a, '_>) {}
}

impl Argument for () {
    type Copy = ();
    type Lent<'a> = ();
    type Written = ();

    fn copy(&self) {}

    fn lend((): &mut ()) {}

    fn written((): ()) {}

    fn write_back(&mut self, (): ()) {}

    fn access<'a>(&'a mut self, _: &mut impl FnMut(Access<'a>)) {}
}

impl<A: Parts, Rest: Parts> Parts for (Named<A>, Rest) {
    fn visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>) {
        let (Named(name, first), rest) = self;
        first.visit(&path.join(Segment::Field(name)), visit);
        rest.visit(path, visit);
    }
}

impl<A: Argument, Rest: Argument> Argument for (Named<A>, Rest) {
    type Copy = (A::Copy, Rest::Copy);
    type Lent<'a> = (A::Lent<'a>, Rest::Lent<'a>);
    type Written = (A::Written, Rest::Written);

    fn copy(&self) -> Self::Copy {
        (self.0.1.copy(), self.1.copy())
    }

    fn lend((first, rest): &mut Self::Copy) -> Self::Lent<'_> {
        (A::lend(first), Rest::lend(rest))
    }

    fn written((first, rest): Self::Copy) -> Self::Written {
        (A::written(first), Rest::written(rest))
    }

    fn write_back(&mut self, (first, rest): Self::Written) {
        self.0.1.write_back(first);
        self.1.write_back(rest);
    }

    fn access<'a>(&'a mut self, each: &mut impl FnMut(Access<'a>)) {
        self.0.1.access(each);
        self.1.access(each);
    }
}

impl<A: Parts> Parts for Option<A> {
    fn visit<'a>(&'a self, path: &Path<'_>, visit: &mut Visit<'a, '_>) {
        visit(path, Part::option(self));
        self.iter().for_each(|argument| argument.visit(path, visit));
    }
}

impl<A: Argument> Argument for Option<A> {
    type Copy = Option<A::Copy>;
    type Lent<'a> = Option<A::Lent<'a>>;
    type Written = Option<A::Written>;

    fn copy(&self) -> Self::Copy {
        self.as_ref().map(A::copy)
    }

    fn lend(copy: &mut Self::Copy) -> Self::Lent<'_> {
        copy.as_mut().map(A::lend)
    }

    fn written(copy: Self::Copy) -> Self::Written {
        copy.map(A::written)
    }

    fn write_back(&mut self, written: Self::Written) {
        if let (Some(argument), Some(written)) = (self, written) {
            argument.write_back(written);
        }
    }

    fn access<'a>(&'a mut self, each: &mut impl FnMut(Access<'a>)) {
        self.iter_mut().for_each(|argument| argument.access(each));
    }
}

//! Nests as text. Axes are `i0`, `i1` and so on, and buffers `b0`, `b1`.

use std::fmt;

use super::{Access, Affine, Expr, Kind, Nest, Value};

/// The alternate form leaves out the instructions.
impl fmt::Display for Nest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let axis = |(axis, size)| format!("{}i{axis} < {size}", if self.reduced.has(axis) { "fold " } else { "" });
        write!(f, "nest [{}]", Vec::from_iter(self.sizes.iter().enumerate().map(axis)).join(", "))?;
        if f.alternate() {
            return Ok(());
        }
        for (position, (expr, kind)) in self.body.iter().enumerate() {
            let kind = match kind {
                Kind::Mask => "mask",
                Kind::Word => "32",
                Kind::Long => "64",
            };
            write!(f, "\n  v{position}:{kind} = {expr}")?;
        }
        self.stores.iter().try_for_each(|store| match store.fold {
            Some(fold) => write!(f, "\n  {} = {fold:?} of {}", store.access, store.value),
            None => write!(f, "\n  {} = {}", store.access, store.value),
        })
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list =
            |values: &mut dyn Iterator<Item = Value>| Vec::from_iter(values.map(|value| value.to_string())).join(", ");
        match self {
            Self::Constant(bits) => write!(f, "{bits:#x}"),
            Self::Index(at) => write!(f, "{at}"),
            Self::Load(access, None) => write!(f, "{access}"),
            Self::Load(access, Some(shift)) => write!(f, "{access} moved by {}", shift.by),
            Self::Apply(opcode, args) => write!(f, "{opcode:?}({})", list(&mut args.iter().copied())),
            Self::Case { axis, cut, before, after } => write!(f, "if i{axis} < {cut} then {before} else {after}"),
            Self::Call(call) => {
                write!(f, "kernel({})", list(&mut call.args.iter().map(|arg| arg.0)))?;
                call.shortcut.map_or(Ok(()), |(mask, value)| write!(f, " if {mask} else {value}"))
            }
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b{}.{}[{}]", self.buffer, self.dtype, self.at)
    }
}

impl fmt::Display for Affine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let term = |(axis, stride)| if stride == 1 { format!("i{axis}") } else { format!("{stride} i{axis}") };
        let offset = (self.offset != 0 || self.as_constant().is_some()).then(|| self.offset.to_string());
        f.write_str(&Vec::from_iter(self.terms().map(term).chain(offset)).join(" + "))
    }
}

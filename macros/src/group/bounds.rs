//! The bounds that a generic group's impl needs.

use proc_macro2::TokenStream;
use syn::visit::{self, Visit};
use syn::{Generics, Ident, Type, TypePath, parse_quote};

use super::model::{Role, Variant};

/// `generics`, with each parameter bounded as its fields need. Bounding the fields' whole types instead would send
/// the compiler in circles on a recursive type.
pub fn with_bounds(generics: &Generics, variants: &[Variant<'_>], support: &TokenStream) -> Generics {
    let parameters: Vec<_> = generics.type_params().map(|parameter| &parameter.ident).collect();
    let mut bounded = generics.clone();
    if parameters.is_empty() {
        return bounded;
    }
    let predicates = &mut bounded.make_where_clause().predicates;
    predicates.push(parse_quote!(Self: ::core::clone::Clone + ::core::marker::Send + ::core::marker::Sync + 'static));
    for parameter in &parameters {
        predicates.push(parse_quote!(#parameter: 'static));
    }
    let value: TokenStream = parse_quote!(::core::clone::Clone + ::core::marker::Send + ::core::marker::Sync);
    for field in variants.iter().flat_map(|variant| &variant.fields) {
        let mut uses = Uses { parameters: &parameters, context: Context::Group, found: Vec::new() };
        uses.visit_type(field.ty);
        if field.role == Role::Static && !uses.found.is_empty() {
            let ty = field.ty;
            predicates.push(parse_quote!(#ty: #value + ::core::cmp::PartialEq));
            continue;
        }
        for (ty, context) in uses.found {
            predicates.push(match context {
                Context::Group => parse_quote!(#ty: #support::TensorGroup),
                Context::MapKey => parse_quote!(#ty: #value + ::core::cmp::Ord + ::core::fmt::Debug),
                Context::Marker => parse_quote!(#ty: ::core::marker::Send + ::core::marker::Sync),
            });
        }
    }
    bounded
}

#[derive(Clone, Copy)]
enum Context {
    Group,
    MapKey,
    Marker,
}

/// Collects the uses of type parameters in a type: `T`, `T::Item` and `<T as Trait>::Item`.
struct Uses<'a> {
    parameters: &'a [&'a Ident],
    context: Context,
    found: Vec<(&'a TypePath, Context)>,
}

impl Uses<'_> {
    fn is_use(&self, ty: &TypePath) -> bool {
        match &ty.qself {
            Some(qself) => matches!(&*qself.ty, Type::Path(inner) if self.is_use(inner)),
            None => ty.path.leading_colon.is_none() && self.parameters.contains(&&ty.path.segments[0].ident),
        }
    }
}

impl<'a> Visit<'a> for Uses<'a> {
    fn visit_type_path(&mut self, ty: &'a TypePath) {
        if self.is_use(ty) {
            self.found.push((ty, self.context));
        } else {
            visit::visit_type_path(self, ty);
        }
    }

    fn visit_path_segment(&mut self, segment: &'a syn::PathSegment) {
        let syn::PathArguments::AngleBracketed(arguments) = &segment.arguments else { return };
        let outer = self.context;
        for (position, argument) in arguments.args.iter().enumerate() {
            self.context = match (segment.ident.to_string().as_str(), position) {
                ("PhantomData", _) => Context::Marker,
                ("BTreeMap", 0) => Context::MapKey,
                _ => outer,
            };
            self.visit_generic_argument(argument);
        }
        self.context = outer;
    }
}

//! `#[derive(TensorGroup)]`: the two visits, as a match on the type's variants.

mod bounds;
mod model;

use proc_macro2::{Ident, Span, TokenStream};
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{DeriveInput, Member, Result};

use model::{Field, Role, Variant};

pub fn expand(input: DeriveInput) -> Result<TokenStream> {
    let variants = model::parse(&input)?;
    let support = crate::support();
    let generics = bounds::with_bounds(&input.generics, &variants, &support);
    let (impl_generics, type_generics, where_clause) = generics.split_for_impl();
    let name = &input.ident;
    let visits = variants.iter().map(|variant| visit(variant, &support));
    let mutable_visits = variants.iter().map(|variant| visit_mut(variant, &support));
    Ok(quote! {
        #[automatically_derived]
        #[allow(unused_variables)]
        impl #impl_generics #support::TensorGroup for #name #type_generics #where_clause {
            fn __visit<'__a>(&'__a self, __path: &#support::Path<'_>, __visit: &mut #support::Visit<'__a, '_>) {
                match *self { #(#visits)* }
            }

            fn __visit_mut<'__a>(&'__a mut self, __visit: &mut #support::VisitMut<'__a, '_>) {
                match *self { #(#mutable_visits)* }
            }
        }
    })
}

fn visit(variant: &Variant<'_>, support: &TokenStream) -> TokenStream {
    let name = variant.name.map(|name| name.unraw().to_string()).into_iter();
    let prologue = quote!(#(__visit(__path, #support::Part::Variant(#name));)*);
    arm(variant, quote!(ref), prologue, |field, value| {
        let mut path = quote!(__path);
        if !field.transparent {
            let segment = match &field.member {
                Member::Named(name) => {
                    let name = name.unraw().to_string();
                    quote!(Field(#name))
                }
                Member::Unnamed(index) => quote!(Index(#index)),
            };
            path = quote!(&(#path).join(#support::Segment::#segment));
        }
        if field.role == Role::Buffer {
            path = quote!(&(#path).join(#support::Segment::Buffer));
        }
        if field.role != Role::Static {
            return quote!(#support::TensorGroup::__visit(#value, #path, __visit););
        }
        quote!({
            #[allow(unused_imports)]
            use #support::probe::{HasDebug as _, IsGroup as _, IsNotGroup as _, LacksDebug as _};
            let __probe = &#support::probe::Probe(#value);
            __visit(#path, #support::Part::Opaque(#support::Opaque::new(#value, __probe.comparer(), __probe.shower())));
        })
    })
}

fn visit_mut(variant: &Variant<'_>, support: &TokenStream) -> TokenStream {
    arm(variant, quote!(ref mut), quote!(), |field, value| match field.role {
        Role::Static => quote!(),
        Role::Plain | Role::Buffer => quote!(#support::TensorGroup::__visit_mut(#value, __visit);),
    })
}

/// A match arm that binds each field and runs `statement` on it.
fn arm(
    variant: &Variant<'_>,
    binding: TokenStream,
    prologue: TokenStream,
    statement: impl Fn(&Field<'_>, &Ident) -> TokenStream,
) -> TokenStream {
    // A binding has the span of its field's type, so that a type that is no group is reported there.
    let bind = |(index, field): (usize, &Field<'_>)| {
        format_ident!("__field{index}", span = Span::call_site().located_at(field.ty.span()))
    };
    let values: Vec<_> = variant.fields.iter().enumerate().map(bind).collect();
    let members = variant.fields.iter().map(|field| &field.member);
    let statements = variant.fields.iter().zip(&values).map(|(field, value)| statement(field, value));
    let name = variant.name.into_iter();
    quote!(Self #(::#name)* { #(#members: #binding #values),* } => { #prologue #(#statements)* })
}

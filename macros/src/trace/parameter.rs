//! How each parameter is handed to the `Site`, and bound again inside the closure.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{
    Error, FnArg, GenericArgument, Generics, Ident, Pat, PathArguments, PredicateType, Result, Type, TypeParamBound,
    TypeReference, WherePredicate, parse_quote,
};

use super::receiver;

pub struct Parameter {
    /// The value, wrapped to say how it is passed.
    pub argument: TokenStream,
    /// The pattern that the body expects.
    pub pattern: TokenStream,
}

/// Moves the parameter's pattern out of the signature, and leaves a plain name there.
pub fn take(input: &mut FnArg, position: usize, generics: &Generics, support: &TokenStream) -> Result<Parameter> {
    let (name, value, pattern, ty) = match input {
        FnArg::Receiver(input) => {
            let mutability = if input.reference.is_none() { input.mutability.take() } else { None };
            let alias = receiver::alias(input.self_token.span);
            ("self".into(), input.self_token.to_token_stream(), quote!(#mutability #alias), &input.ty)
        }
        FnArg::Typed(input) => {
            let (name, value) = match &*input.pat {
                Pat::Ident(pattern) => (pattern.ident.unraw().to_string(), pattern.ident.clone()),
                _ => (format!("#{}", position + 1), format_ident!("argument{position}", span = Span::mixed_site())),
            };
            let pattern = std::mem::replace(&mut input.pat, parse_quote!(#value));
            (name, value.to_token_stream(), pattern.to_token_stream(), &input.ty)
        }
    };
    let wrapped = wrap(value, ty, generics, support)?;
    Ok(Parameter { argument: quote!(#support::Named(#name, #wrapped)), pattern })
}

/// Picks the wrapper by the type's syntax: one trait cannot be implemented for both any group and any reference.
fn wrap(value: TokenStream, ty: &Type, generics: &Generics, support: &TokenStream) -> Result<TokenStream> {
    if is_closure(ty, generics) {
        let message = "a traced function cannot take a closure, since what it captures cannot be part of the cache \
                       key: pass a `Jit`, or an enum that says what to do";
        return Err(Error::new_spanned(ty, message));
    }
    if let Some(inner) = argument_of(ty, "Option") {
        let inner = wrap(quote!(__value), inner, generics, support)?;
        return Ok(quote!(#value.map(|__value| #inner)));
    }
    let wrapper = match bare(ty) {
        Type::Reference(reference) if reference.mutability.is_some() => quote!(Exclusive),
        Type::Reference(reference) if !is_static_str(reference) => quote!(Shared),
        _ => quote!(Owned),
    };
    Ok(quote_spanned!(Span::call_site().located_at(ty.span())=> #support::#wrapper(#value)))
}

/// A type without its parentheses, or the invisible ones that `macro_rules!` adds.
pub fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(group) => bare(&group.elem),
        Type::Paren(parenthesized) => bare(&parenthesized.elem),
        _ => ty,
    }
}

/// `&'static str` is a group in its own right.
pub fn is_static_str(reference: &TypeReference) -> bool {
    reference.lifetime.as_ref().is_some_and(|lifetime| lifetime.ident == "static")
        && matches!(bare(&reference.elem), Type::Path(ty) if ty.path.is_ident("str"))
}

/// The `T` of `container<T>`.
fn argument_of<'a>(ty: &'a Type, container: &str) -> Option<&'a Type> {
    let Type::Path(ty) = bare(ty) else { return None };
    let segment = ty.path.segments.last().filter(|segment| segment.ident == container)?;
    let PathArguments::AngleBracketed(arguments) = &segment.arguments else { return None };
    let GenericArgument::Type(argument) = arguments.args.first()? else { return None };
    Some(argument)
}

fn is_closure(ty: &Type, generics: &Generics) -> bool {
    if let Some(inner) = ["Box", "Arc", "Rc"].iter().find_map(|pointer| argument_of(ty, pointer)) {
        return is_closure(inner, generics);
    }
    match bare(ty) {
        Type::Reference(reference) => is_closure(&reference.elem, generics),
        Type::BareFn(_) => true,
        Type::ImplTrait(ty) => ty.bounds.iter().any(is_call_bound),
        Type::TraitObject(ty) => ty.bounds.iter().any(is_call_bound),
        Type::Path(ty) => ty.path.get_ident().is_some_and(|name| bounds_of(name, generics).any(is_call_bound)),
        _ => false,
    }
}

/// The bounds on a type parameter, inline and in the `where` clause.
fn bounds_of<'a>(name: &'a Ident, generics: &'a Generics) -> impl Iterator<Item = &'a TypeParamBound> {
    let inline = generics.type_params().filter(move |parameter| parameter.ident == *name);
    let predicates = generics.where_clause.iter().flat_map(|clause| &clause.predicates);
    let trailing = predicates.filter_map(move |predicate| match predicate {
        WherePredicate::Type(PredicateType { bounded_ty: Type::Path(ty), bounds, .. }) if ty.path.is_ident(name) => {
            Some(bounds)
        }
        _ => None,
    });
    inline.map(|parameter| &parameter.bounds).chain(trailing).flatten()
}

fn is_call_bound(bound: &TypeParamBound) -> bool {
    let TypeParamBound::Trait(bound) = bound else { return false };
    bound.path.segments.last().is_some_and(|last| ["Fn", "FnMut", "FnOnce"].iter().any(|name| last.ident == name))
}
